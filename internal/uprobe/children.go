package uprobe

import (
	"os"
	"slices"
	"time"

	"github.com/cilium/ebpf/link"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/dwarf"
)

// A child of fork has a copy of its parent's breakpoints, and hands them on to its own
// children. A single link removes them at the first hit, but under uprobe_multi they
// would go on costing traps that no budget sees. Whenever a link closes, the kernel
// takes its breakpoints out of every process that no other link wants them in. So after
// each fork of the target, a link on the same sites is opened and closed. That cleans all
// descendants, even those that have another parent by now.

// unprobeEvery is the least time between two such links, for a target that keeps forking.
const unprobeEvery = 400 * time.Millisecond

// placement is some probes in one file.
type placement struct {
	file    *os.File
	offsets []dwarf.Offset
}

// watchForks has the kernel wake the session when the target forks.
func (s *Session) watchForks() (err error) {
	if s.linker.multi {
		s.forks, err = link.AttachRawTracepoint(link.RawTracepointOptions{Name: "task_newtask", Program: s.objects.OnNewTask})
	}
	return bpf.Explain("watching for forks", err)
}

// unprobeChildren starts to remove the probes from the target's descendants, if it has
// forked. If that has to wait, it returns how soon to call it again.
func (s *Session) unprobeChildren() (again time.Duration) {
	var forked uint32
	if s.objects.Forked.Get(&forked) != nil || forked == 0 {
		return never
	}
	if wait := unprobeEvery - time.Since(s.unprobedAt); wait > 0 || !s.unprobing.TryLock() {
		return max(wait, unprobeEvery/8)
	}
	s.unprobedAt = time.Now()
	_ = s.objects.Forked.Set(uint32(0))
	byFile := map[*os.File][]dwarf.Offset{}
	for _, id := range s.active() {
		for _, p := range s.functions[id].placements {
			byFile[p.file] = append(byFile[p.file], p.offsets...)
		}
	}
	s.closing.Go(func() {
		defer s.unprobing.Unlock()
		if s.openAndClose(byFile) != nil {
			_ = s.objects.Forked.Set(uint32(1)) // for another try
		}
	})
	return never
}

func (s *Session) openAndClose(byFile map[*os.File][]dwarf.Offset) error {
	prog, err := s.linker.emptyProgram()
	if err != nil {
		return err
	}
	temporary := links{prog}
	defer func() { temporary.close() }()
	for file, offsets := range byFile {
		slices.Sort(offsets)
		duplicate, err := s.attachTo(prog, placement{file, slices.Compact(offsets)})
		if err != nil {
			return err
		}
		temporary = append(temporary, duplicate)
	}
	return nil
}
