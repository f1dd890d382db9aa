package uprobe

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/process"
)

// file is the executable or a library, as a process has loaded it.
type file struct {
	*dwarf.Binary
	loaded func(dwarf.Addr) process.Addr
}

func executableOf(image *process.Image) file { return file{image.Binary, image.Loaded} }

// fileOf takes a nil module for the executable.
func fileOf(image *process.Image, module *process.Module) file {
	if module == nil {
		return executableOf(image)
	}
	return file{module.Binary, module.Loaded}
}

// offsets returns where in the file some instructions are, once it has seen that
// the process really runs the code that they were chosen from.
func (c *code) offsets(p *process.Process, in file, sites []int) ([]dwarf.Offset, error) {
	for _, piece := range c.pieces {
		want := c.bin.Code(piece)
		running := make([]byte, len(want))
		if err := p.Read(in.loaded(piece.Entry), running); err != nil {
			return nil, err
		}
		// Another session's breakpoint replaces the start of an instruction.
		breakpoint := c.breakpoint()
		for _, inst := range c.insts {
			if at := inst.Addr - piece.Entry; contains(piece, inst.Addr) && bytes.HasPrefix(running[at:], breakpoint) {
				copy(running[at:], want[at:][:len(breakpoint)])
			}
		}
		if !bytes.Equal(running, want) {
			return nil, fmt.Errorf("cannot time %s: its code in memory differs from %s, so something has patched it", c.fn.Name, in.Path)
		}
	}
	if slices.ContainsFunc(sites, func(i int) bool { return c.insts[i].Calls() }) && c.native() && hasShadowStack(p) {
		return nil, advice.Errorf("cannot time the calls that %s makes: the process has a shadow stack, which the kernel may not keep in step at a probed call; %v", c.fn.Name, advice.NoCallees)
	}
	var offsets []dwarf.Offset
	for _, i := range sites {
		offset, ok := in.Offset(c.insts[i].Addr)
		if !ok {
			return nil, fmt.Errorf("cannot time %s: address %#x is not in the file", c.fn.Name, c.insts[i].Addr)
		}
		offsets = append(offsets, offset)
	}
	return offsets, nil
}

func hasShadowStack(p *process.Process) bool {
	return strings.Contains(statusField(fmt.Sprintf("/proc/%d/status", p.PID), "x86_Thread_features"), "shstk")
}

// statusField returns one line of a status file in /proc, or nothing.
func statusField(path, name string) string {
	status, _ := os.ReadFile(path)
	_, rest, _ := strings.Cut(string(status), "\n"+name+":")
	value, _, _ := strings.Cut(rest, "\n")
	return value
}
