package api

import (
	"cmp"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/export"
)

// ExportProfile gives a stored profile in some format.
var ExportProfile = define[ExportRequest, ExportReply](advice.OpExport, access.Read)

// ExportRequest asks for a stored profile in some format.
type ExportRequest struct {
	Selection
	Format string `json:"format"`          // defaults to svg
	Type   string `json:"type"`            // wall or cpu; defaults to wall where that was measured
	Focus  string `json:"focus,omitempty"` // keeps only the stacks that hold this function
	// Idle keeps idle goroutines in a wall flame graph. Other formats always do.
	Idle bool `json:"idle,omitempty"`
	// AllTables asks for Parquet of every table, in Files, and not of the samples alone.
	AllTables bool `json:"all_tables,omitempty"`
}

// ExportReply is a profile in some format.
type ExportReply struct {
	ServiceName string `json:"service_name"`
	Period
	Format string `json:"format"`
	Type   string `json:"type"`
	Output
	Notes
}

// Output is an exported profile. The engine writes no file: a client that has
// saved Content replaces it with the name of its File.
type Output struct {
	Content []byte            `json:"content,omitempty"`
	Files   map[string][]byte `json:"files,omitempty"` // by name, for a directory
	File    string            `json:"file,omitempty"`
}

// Check refuses an unknown type or format. It also fills in the default format.
func (req *ExportRequest) Check() error {
	if req.Type != "" && req.Type != callgraph.Wall.String() && req.Type != callgraph.CPU.String() {
		return advice.Invalid.Errorf("the type of a profile is wall or cpu, not %q", req.Type)
	}
	format, err := export.ParseFormat(cmp.Or(req.Format, string(export.SVG)))
	if err != nil {
		return advice.Invalid.Errorf("%w", err)
	}
	req.Format = string(format)
	return nil
}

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
