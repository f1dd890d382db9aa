// Package symbols names the addresses of a running process: in its executable,
// its libraries, what a JIT wrote, and the kernel.
package symbols

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/process"
)

// Table names the addresses of one process, also after it has ended. It is safe
// for concurrent use, until the image is closed.
type Table struct {
	image *process.Image
	jit   perfMap
}

// New returns the Table of a process. It reads nothing until it is asked.
func New(image *process.Image) *Table {
	t := &Table{image: image}
	t.jit.locate(image)
	return t
}

// Frames returns the frames at an address, outermost first. For a return address,
// pass the one before it. Like the Go runtime's own tracebacks, it leaves out
// wrappers that the compiler wrote.
func (t *Table) Frames(pc process.Addr) []callgraph.Frame {
	m := t.image.LastModuleAt(pc)
	// A JIT's code has no file, and may lie where an unloaded library once did.
	if m == nil || m.Binary == nil || !m.Executable && t.image.ModuleAt(pc) == nil {
		if name := t.jit.nameAt(pc); name != "" {
			return []callgraph.Frame{{Function: name, Module: callgraph.JITModule}}
		}
	}
	if m == nil {
		return []callgraph.Frame{{Function: unknown}}
	}
	fallback := callgraph.Frame{Function: unknown, Module: m.Path}
	if m.Path != "" {
		fallback.Function = "[" + strings.Trim(filepath.Base(m.Path), "[]") + "]"
	}
	switch {
	case m.Executable:
		fallback.Module = ""
	case m.Path == "":
		fallback.Module = callgraph.JITModule
	}
	frames := []callgraph.Frame{fallback}
	if m.Binary != nil {
		// A library that is overwritten in place keeps only the name of its file.
		_ = m.Guard(func() error {
			frames = framesIn(m.Binary, m.Linked(pc), fallback)
			return nil
		})
	}
	return frames
}

const unknown = "[unknown]"

// framesIn returns the frames at pc, or else the fallback, which names only the file.
func framesIn(bin *dwarf.Binary, pc dwarf.Addr, fallback callgraph.Frame) []callgraph.Frame {
	fallback.Address, fallback.ModuleID = uint64(pc), bin.GNUBuildID()
	found := bin.Frames(pc)
	if found == nil {
		imports := bin.Imports()
		if i := slices.IndexFunc(imports, func(im dwarf.Import) bool { return im.Stub.Contains(pc) }); i >= 0 {
			fallback.Function = imports[i].Name + "@plt"
		}
		return []callgraph.Frame{fallback}
	}
	var frames []callgraph.Frame
	for _, f := range slices.Backward(found) {
		// systemstack_switch is never called: it marks a stack that is in use.
		if !f.Wrapper && f.Function != "runtime.systemstack_switch" {
			frames = append(frames, callgraph.Frame{
				Function: f.Function, File: f.File, Line: f.Line, StartLine: f.StartLine,
				Inlined: len(frames) > 0, Address: fallback.Address, Module: fallback.Module, ModuleID: fallback.ModuleID,
			})
		}
	}
	return frames
}
