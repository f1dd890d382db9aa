package sampler

import (
	"fmt"
	"slices"
	"unsafe"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/goruntime"
	"github.com/probe/probe/internal/process"
	"github.com/probe/probe/internal/unwind"
)

const (
	// maxTasks is the kernel's limit on pids, and so on the length of its lists.
	maxTasks = 4 << 20
	// The kernel's lists are walked without a lock, so a walk can hit a task that has exited. It
	// then starts again, up to maxListWalks times.
	maxListWalks = 8

	redZone = 128 // as in bpf/sample.h
)

// taskReader reads the target's threads from the kernel's own structures. /proc would
// give a blocked thread's pc and sp, but not the other registers that unwinding needs.
type taskReader struct {
	objects  *bpf.SamplerObjects
	process  *process.Process
	unwinder *unwind.Unwinder
	leader   uint64 // the target's first task, once it is found
	stack    []byte
}

// inspect describes the task at an address. The Tid is 0 unless that is a thread of
// the target.
func (t *taskReader) inspect(task uint64) (s bpf.SamplerTaskInfo, err error) {
	if err := runProgram(t.objects.InspectTask, task); err != nil {
		return s, bpf.Explain("looking at a thread", err)
	}
	// As bytes, since decoding it field by field costs more than the program.
	err = t.objects.TaskInfo.Get(unsafe.Slice((*byte)(unsafe.Pointer(&s)), unsafe.Sizeof(s)))
	return s, err
}

// findLeader finds the target's first task, by walking the kernel's ring of all processes.
func (t *taskReader) findLeader() (s bpf.SamplerTaskInfo, err error) {
	if t.leader != 0 {
		if s, err = t.inspect(t.leader); err != nil || s.Tid != 0 {
			return s, err
		}
	}
	for try := 0; try < maxListWalks && t.process.Alive(); try++ {
		s, err = t.inspect(0)
		for head, n := s.Task, 0; err == nil && s.Tid == 0 && s.NextProcess != head && s.NextProcess != s.Task && n < maxTasks; n++ {
			s, err = t.inspect(s.NextProcess)
		}
		if err != nil || s.Tid != 0 {
			t.leader = s.Task
			return s, err
		}
	}
	if !t.process.Alive() {
		return s, fmt.Errorf("pid %d: %w", t.process.PID, process.ErrGone)
	}
	return s, advice.Errorf("pid %d is not in the kernel's list of processes; see %v", t.process.PID, advice.Doctor)
}

// each visits the target's threads, some perhaps more than once.
func (t *taskReader) each(visit func(*bpf.SamplerTaskInfo) error) error {
	for range maxListWalks {
		s, err := t.findLeader()
		for next, n := s.FirstThread, 0; err == nil && n < maxTasks; next, n = s.NextThread, n+1 {
			if next == 0 {
				return nil
			}
			if s, err = t.inspect(next); err != nil || s.Tid == 0 {
				break
			}
			err = visit(&s)
		}
		if err != nil {
			return err
		}
	}
	return nil // threads that come and go this fast are seen by the scheduler hooks
}

// frames appends the frames of a thread that is off its processor. They are right
// only if the caller finds afterwards that it has not run meanwhile.
func (t *taskReader) frames(pcs []process.Addr, s *bpf.SamplerTaskInfo) (_ []process.Addr, cut bool) {
	base := process.Addr(s.Sp - redZone)
	stack := unwind.Stack{Base: base, Bytes: t.read(base, int(min(process.Addr(s.StackEnd)-base, unwind.MaxStackBytes)))}
	return unwindThread(t.unwinder, pcs, s.Pc, (*bpf.SamplerSavedRegs)(&s.Regs), stack)
}

// read returns the bytes of a stack, valid until the next call. A stack's end is sometimes a guess
// that lies past the mapping, so bytes that cannot be read are zero.
func (t *taskReader) read(base process.Addr, size int) []byte {
	t.stack = slices.Grow(t.stack[:0], size)[:size]
	clear(t.stack)
	_ = t.process.Read(base, t.stack)
	return t.stack
}

// word returns 0 where it fails.
func (t *taskReader) word(addr process.Addr) process.Addr {
	word, _ := t.process.ReadWord(addr)
	return process.Addr(word)
}

// mOf returns the m of a thread, by the g in its thread-local storage or its register.
func (t *taskReader) mOf(s *bpf.SamplerTaskInfo, layout *goruntime.Layout) process.Addr {
	g := process.Addr(s.Regs.Words[gRegister])
	if layout.TLS != 0 {
		g = t.word(process.Addr(int64(s.Tls) + int64(layout.TLS)))
	}
	return t.word(g + process.Addr(layout.G.M))
}
