// Package static finds what can be known of a program without running it: its
// functions and the calls between them, from machine code. Package source adds to that.
package static

import (
	"fmt"

	"github.com/probe/probe/internal/dwarf"
)

// Index is the static data of one build.
type Index struct {
	Build     Build      `json:"build,omitzero"`
	Functions []Function `json:"functions,omitzero"` // one for each name, sorted by name
	Edges     []Edge     `json:"edges,omitzero"`     // one for each caller, callee and kind, sorted by caller, callee, kind
	Texts     []Text     `json:"texts,omitzero"`     // for those functions that have any, sorted by function
	Routes    []Route    `json:"routes,omitzero"`    // sorted by pattern and method
	Tests     []Test     `json:"tests,omitzero"`     // from source only
	Warnings  []string   `json:"-"`                  // for the user who asked for the index; not stored
}

// Warn adds to Warnings.
func (x *Index) Warn(format string, args ...any) {
	x.Warnings = append(x.Warnings, fmt.Sprintf(format, args...))
}

// Build describes an executable.
type Build struct {
	ID          string `json:"id,omitzero"`
	Path        string `json:"path,omitzero"`
	Arch        string `json:"arch,omitzero"`         // as GOARCH
	GoVersion   string `json:"go_version,omitzero"`   // empty if unknown, or if this is not a Go program
	Module      string `json:"module,omitzero"`       // path of the main module, if recorded
	MainPackage string `json:"main_package,omitzero"` // import path of package main, if recorded
	// OwnPrefix is the import path of the program's project: Module, or failing that
	// the repository of the main package.
	OwnPrefix string `json:"own_prefix,omitzero"`
	// OwnCode is what Index.FindOwnCode gave, or empty. Read it with OwnPaths.
	OwnCode   string `json:"own_code,omitzero"`
	HasDWARF  bool   `json:"has_dwarf,omitzero"`
	SourceDir string `json:"source_dir,omitzero"` // the source that was analysed; empty if none was
	// SourceStamp is what source.Stamp gave for SourceDir before the analysis.
	SourceStamp string `json:"source_stamp,omitzero"`
}

// Function is a function that has a body in the binary or was inlined into one.
type Function struct {
	Name    string       `json:"name,omitzero"`    // linker name
	Package string       `json:"package,omitzero"` // import path; empty for code that is not Go
	File    string       `json:"file,omitzero"`
	Line    int          `json:"line,omitzero"`
	EndLine int          `json:"end_line,omitzero"` // the last line that is known to be the function's; 0 if unknown
	Offset  dwarf.Offset `json:"offset,omitzero"`   // of the entry; 0 if the function exists only inlined
	Flags   Flags        `json:"flags,omitzero"`
}

// Flags are facts about a function. Their values are part of the store's format.
type Flags uint16

// The flags of a function.
const (
	Exported Flags = 1 << iota
	HasDWARF
	Wrapper   // written by the compiler, and left out of stacks
	Assembly  // written in Go assembly
	Native    // C or another language linked into the binary
	Inlined   // inlined at one call site or more
	Generated // its file says that a program wrote it
	Imported  // native code in a shared library, of which only the name is known
)

// Edge is a call that the code can make. Caller and Callee index Index.Functions.
type Edge struct {
	Caller int32    `json:"caller,omitzero"`
	Callee int32    `json:"callee,omitzero"`
	Kind   EdgeKind `json:"kind,omitzero"`
	Origin Origin   `json:"origin,omitzero"`
	Line   int32    `json:"line,omitzero"` // of the first such call in the caller; 0 if unknown
	// Targets is how many callees the call site may have, this one included. It
	// is the least over the caller's sites, and 0 or 1 for a fixed callee.
	Targets uint16 `json:"targets,omitzero"`
}

// Text is the words that belong to a function, apart from its name.
type Text struct {
	Function  int32    `json:"function,omitzero"` // index in Index.Functions
	Doc       string   `json:"doc,omitzero"`      // from source
	Signature string   `json:"signature,omitzero"`
	Literals  []string `json:"literals,omitzero"`
}

// Route is a request that a function handles.
type Route struct {
	Method    string `json:"method,omitzero"`    // such as GET; empty for any method, and "gRPC" for gRPC
	Pattern   string `json:"pattern,omitzero"`   // with its groups' prefixes; "/package.Service/Method" for gRPC
	Handler   int32  `json:"handler,omitzero"`   // index in Index.Functions
	Framework string `json:"framework,omitzero"` // net/http, chi, gin, echo, gorilla/mux, grpc or connect
}

// Test is a test function in the program's source.
type Test struct {
	Package string `json:"package,omitzero"` // import path of the package that `go test` takes
	Name    string `json:"name,omitzero"`    // such as TestCheckout
	File    string `json:"file,omitzero"`
	Line    int    `json:"line,omitzero"`
	// Calls are the functions of the binary that it can call, itself or through
	// code that is not in the binary. They index Index.Functions.
	Calls []int32 `json:"calls,omitzero"`
}

// EdgeKind says how a call is made. Its values are part of the store's format.
type EdgeKind uint8

// The kinds of edge.
const (
	Direct    EdgeKind = iota + 1
	Inline             // a direct call that the compiler inlined
	Interface          // through an interface; the callee is one possible target
	FuncValue          // through a func value; the callee is one possible target
	Go                 // starts a goroutine
	Defer
)

// Origin says where an edge was found. Its values are part of the store's format.
type Origin uint8

// The origins of an edge, which may have both.
const (
	FromBinary Origin = 1 << iota
	FromSource
)
