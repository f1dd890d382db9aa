package api

import (
	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/advice"
)

// CheckHost tries each feature that probe needs, on probe's own process.
var CheckHost = define[Empty, DoctorReply](advice.OpDoctor, access.Read)

// DoctorReply says what this kernel and these privileges allow.
type DoctorReply struct {
	Kernel string  `json:"kernel"`
	Arch   string  `json:"arch"`
	Store  string  `json:"store"`
	Checks []Check `json:"checks"`
	Notes
}

// Check is one thing that probe needs, and whether it has it.
type Check struct {
	Name   string `json:"name"`
	OK     bool   `json:"ok"`
	Detail string `json:"detail"`
}
