package static

import "github.com/probe/probe/internal/callgraph"

// Home returns the package by which to judge whose code a function is. Native code
// has none, and counts as main if it is the program's own.
func (f *Function) Home() string {
	linked := f.Offset != 0 || f.Flags&Inlined != 0
	if f.Flags&Native != 0 && linked && (&callgraph.Frame{Function: f.Name, File: f.File}).OwnNative() {
		return "main"
	}
	return f.Package
}
