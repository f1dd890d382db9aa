package api

import (
	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/export"
)

// GetFlameGraph gives a call tree of stored samples.
var GetFlameGraph = define[FlameRequest, FlameReply]("GetFlameGraph", access.Read)

// FlameRequest asks for the widest part of a call tree.
type FlameRequest struct {
	Selection
	Type string `json:"type"` // wall, cpu or diff; defaults to wall where that was measured
	// Old and New are the sides of a diff, which take the place of the selection's
	// build and window.
	Old string `json:"old,omitempty"`
	New string `json:"new,omitempty"`
	// Endpoint keeps only that endpoint's requests, and Focus the stacks that hold a function.
	Endpoint string `json:"endpoint,omitempty"`
	Focus    string `json:"focus,omitempty"`
	Idle     bool   `json:"idle,omitempty"` // keeps idle goroutines
	// Zoom is the ID of a box. All of Frames then goes to what lies below that.
	Zoom   string `json:"zoom,omitempty"`
	Frames int    `json:"frames,omitempty"`
}

// FlameReply has no boxes if no sample matches.
type FlameReply struct {
	ServiceName string `json:"service_name"`
	Period
	Old        *Period `json:"old,omitempty"`
	IdleFolded bool    `json:"idle_folded,omitempty"`
	export.Tree
	Notes
}
