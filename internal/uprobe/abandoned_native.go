package uprobe

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/probe/probe/internal/dwarf/cfi"
	"github.com/probe/probe/internal/process"
	"github.com/probe/probe/internal/unwind"
)

// An exception, a longjmp or a thread's exit leaves a native call in the map of open calls.
// It is known to be over once its thread has gone, its return address has been
// overwritten, or its thread waits in a stack that does not have it.

// maxThreadStack is the usual size of a thread's stack. A frame that is farther
// than that from the stack pointer is taken to be on a coroutine's.
const maxThreadStack = 8 << 20

func (s *Session) findAbandonedNative(byThread map[uint64][]openCall, unwinder *unwind.Unwinder) error {
	threads := threadDirs{pid: s.image.Process.PID}
	for id, calls := range byThread {
		dir := threads.find(id)
		if !s.image.Process.Alive() {
			return process.ErrGone
		}
		stack := s.readThread(dir, unwinder)
		for _, c := range calls {
			if dir == "" || s.overwritten(c) || stack.lacks(process.Addr(c.key.G), process.Addr(c.call.ReturnAddress)) {
				s.abandon(c)
			}
		}
	}
	return nil
}

// overwritten reports whether the stack no longer has a call's return address. Only on
// amd64 is that at a known place.
func (s *Session) overwritten(c openCall) bool {
	word, err := s.image.Process.ReadWord(process.Addr(c.key.G - 8))
	return errors.Is(err, process.ErrUnmapped) || err == nil && s.image.Arch == "amd64" && word != c.call.ReturnAddress
}

// threadStack is what could be read of a thread that is not running.
type threadStack struct {
	sp  process.Addr   // 0 if nothing could
	pcs []process.Addr // nil unless the whole stack was unwound
}

// lacks reports whether a call is certainly no longer on the stack.
func (t *threadStack) lacks(frame, returnAddress process.Addr) bool {
	if t.sp == 0 || max(frame, t.sp)-min(frame, t.sp) > maxThreadStack {
		return false
	}
	return frame < t.sp || t.pcs != nil && !slices.ContainsFunc(t.pcs, func(pc process.Addr) bool { return returnAddress-pc <= 4 })
}

func (s *Session) readThread(dir string, unwinder *unwind.Unwinder) threadStack {
	if dir == "" {
		return threadStack{}
	}
	// The file says "running", or ends in the stack pointer and the program counter.
	where, _ := os.ReadFile(dir + "/syscall")
	fields := strings.Fields(string(where))
	var sp, pc process.Addr
	if _, err := fmt.Sscan(strings.Join(fields[max(len(fields)-2, 0):], " "), &sp, &pc); err != nil {
		return threadStack{}
	}
	stack := unwind.Stack{Base: sp}
	for page := make([]byte, 4096-sp%4096); len(stack.Bytes) < 64<<10; page = make([]byte, 4096) {
		if s.image.Process.Read(sp+process.Addr(len(stack.Bytes)), page) != nil {
			break
		}
		stack.Bytes = append(stack.Bytes, page...)
	}
	register := cfi.ArchOf(s.image.Arch).SP
	regs := unwind.Registers{PC: pc, Known: 1 << register}
	regs.Values[register] = uint64(sp)
	pcs, end := unwinder.Native(nil, regs, stack)
	if again, _ := os.ReadFile(dir + "/syscall"); end != unwind.Complete || string(again) != string(where) {
		pcs = nil
	}
	return threadStack{sp, pcs}
}

// threadDirs finds threads in /proc by their ids in the process's own namespace.
type threadDirs struct {
	pid  int
	byID map[uint64]string // nil until the ids are seen to differ from probe's
}

// find returns a thread's directory, or "" if it has ended.
func (t *threadDirs) find(id uint64) string {
	tasks := fmt.Sprintf("/proc/%d/task/", t.pid)
	if dir := fmt.Sprint(tasks, id); t.byID == nil && innermostID(dir) == id {
		return dir
	}
	if t.byID == nil {
		t.byID = map[uint64]string{}
		entries, _ := os.ReadDir(tasks)
		for _, entry := range entries {
			t.byID[innermostID(tasks+entry.Name())] = tasks + entry.Name()
		}
	}
	return t.byID[id]
}

func innermostID(dir string) uint64 {
	ids := statusField(dir+"/status", "NSpid")
	id, _ := strconv.ParseUint(ids[strings.LastIndexByte(ids, '\t')+1:], 10, 32)
	return id
}
