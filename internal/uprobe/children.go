package uprobe

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/probe/probe/internal/dwarf"
)

// A child of fork has a copy of its parent's breakpoints. A single link takes them
// out at its first hit, but under uprobe_multi it would go on paying for traps that
// no budget sees. The kernel looks at every process again whenever a link on the
// same instructions closes, so one is opened for the purpose.

// maxParents bounds the threads whose children are looked for.
const maxParents = 256

// placement is some probes in one file.
type placement struct {
	file    *os.File
	offsets []dwarf.Offset
}

// freeChildren starts to remove the probes from the children that are new.
func (s *Session) freeChildren() {
	children := forkedChildren(s.image.Process.PID)
	fresh := slices.ContainsFunc(children, func(pid string) bool { return !slices.Contains(s.children, pid) })
	if s.children = children; !fresh {
		return
	}
	byFile := map[*os.File][]dwarf.Offset{}
	for _, id := range s.active() {
		for _, p := range s.functions[id].placements {
			byFile[p.file] = append(byFile[p.file], p.offsets...)
		}
	}
	for file, offsets := range byFile {
		s.closing.Go(func() {
			// After a failure the child keeps its probes until the session ends.
			if prog, err := s.linker.emptyProgram(); err == nil {
				slices.Sort(offsets)
				twins, _ := s.linker.attachTo(s.image.Process, file, prog, slices.Compact(offsets))
				append(twins, prog).close()
			}
		})
	}
}

// forkedChildren returns the pids of the children that run their parent's program.
func forkedChildren(pid int) (pids []string) {
	exe, err := os.Stat(fmt.Sprintf("/proc/%d/exe", pid))
	if err != nil {
		return nil
	}
	tasks := fmt.Sprintf("/proc/%d/task/", pid)
	threads, _ := os.ReadDir(tasks)
	for _, thread := range threads[:min(len(threads), maxParents)] {
		list, _ := os.ReadFile(tasks + thread.Name() + "/children")
		for child := range strings.FieldsSeq(string(list)) {
			if other, err := os.Stat("/proc/" + child + "/exe"); err == nil && os.SameFile(exe, other) {
				pids = append(pids, child)
			}
		}
	}
	return pids
}
