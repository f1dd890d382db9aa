package api

import (
	"time"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/advice"
)

// ListServices lists what is stored, and what could be measured.
var ListServices = define[ServicesRequest, ServicesReply](advice.OpServices, access.Read)

// ServicesRequest asks what is stored.
type ServicesRequest struct {
	// Processes also asks for the processes that could be attached.
	Processes bool `json:"processes"`
}

// ServicesReply lists services, the one stored last first.
type ServicesReply struct {
	Services         []Service `json:"services"`
	Processes        []Process `json:"processes,omitempty"` // Go programs first
	ProcessesOmitted int       `json:"processes_omitted,omitempty"`
	Notes
}

// Service is what is stored under one name.
type Service struct {
	ServiceName  string     `json:"service_name"`
	BuildID      string     `json:"build_id"` // the newest
	Executable   string     `json:"executable"`
	GoVersion    string     `json:"go_version,omitempty"`
	Functions    int        `json:"functions"`
	Builds       int        `json:"builds"`
	Measurements int        `json:"measurements"`
	LastSeen     time.Time  `json:"last_seen"`
	LastMeasured *time.Time `json:"last_measured"`
	// Watched means that the daemon profiles it continuously.
	Watched bool `json:"watched,omitempty"`
	// Hosts are those of the agents that watch it.
	Hosts        []string `json:"hosts,omitempty"`
	HostsOmitted int      `json:"hosts_omitted,omitempty"`
}

// Process is a running program that the caller could measure.
type Process struct {
	PID        int    `json:"pid"`
	Name       string `json:"name"`
	Executable string `json:"executable"`
	GoVersion  string `json:"go_version,omitempty"`
}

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

// SQLReply is the result of `probe sql`, which is no operation.
type SQLReply struct {
	Columns []string `json:"columns"`
	Rows    [][]any  `json:"rows"`
	Omitted int      `json:"omitted,omitempty"`
	Notes
}
