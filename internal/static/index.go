// Package static finds what can be known of a program without running it: its
// functions and the calls between them, from machine code and from source.
package static

import "github.com/probe/probe/internal/dwarf"

// Index is the static data of one build.
type Index struct {
	Build     Build
	Functions []Function // one for each name, sorted by name
	Edges     []Edge     // one for each caller, callee and kind, sorted by caller, callee, kind
	Warnings  []string   // for the user who asked for the index; not stored
}

// Build describes an executable.
type Build struct {
	ID          string
	Path        string
	Arch        string // as GOARCH
	GoVersion   string // empty if unknown, or if this is not a Go program
	Module      string // path of the main module, if recorded
	MainPackage string // import path of package main, if recorded
	// OwnPrefix is the import path under which the program's own packages lie,
	// besides main: Module, or failing that the repository of the main package.
	OwnPrefix string
	HasDWARF  bool
	SourceDir string // the source that was analysed; empty if none was
}

// Function is a function that has a body in the binary or was inlined into one.
type Function struct {
	Name    string // linker name
	Package string // import path; empty for code that is not Go
	File    string
	Line    int
	Offset  dwarf.Offset // of the entry; 0 if the function exists only inlined
	Flags   Flags
}

// Flags are facts about a function. Their values are part of the store's format.
type Flags uint16

// The flags of a function.
const (
	Exported Flags = 1 << iota
	HasDWARF
	Wrapper  // written by the compiler, and left out of stacks
	Assembly // written in Go assembly
	Native   // C or another language linked into the binary
	Inlined  // inlined at one call site or more
)

// Edge is a call that the code can make. Caller and Callee index Index.Functions.
type Edge struct {
	Caller, Callee int32
	Kind           EdgeKind
	Origin         Origin
	Line           int32 // of the first such call in the caller; 0 if unknown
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
