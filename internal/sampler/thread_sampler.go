package sampler

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"time"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/goruntime"
	"github.com/probe/probe/internal/process"
)

// threadSampler measures the time that a native target's threads spend off their processors. The
// hooks of bpf/schedule.h measure the head of each off-CPU interval, and passes over their table of
// threads measure the tail.
type threadSampler struct {
	tasks      *taskReader
	aggregator *aggregator
	now        func() uint64 // CLOCK_MONOTONIC
	began      uint64
	hooks      []link.Link
	mapped     []byte

	// switchedOut holds, by tid, the stack of each sampled interval that has not ended yet.
	switchedOut map[uint32]switchedOut
	pcs         []process.Addr

	stopped  bool // the process was stopped at the last pass
	besideGo bool // goroutines are sampled too

	threadTable
	latePasses latePasses
}

type switchedOut struct {
	since uint64
	entry *stackEntry
}

func newThreadSampler(tasks *taskReader, aggregator *aggregator, period time.Duration) (_ *threadSampler, err error) {
	t := &threadSampler{tasks: tasks, aggregator: aggregator, switchedOut: map[uint32]switchedOut{}}
	t.latePasses = latePasses{period: uint64(period)}
	defer func() {
		if err != nil {
			t.close()
		}
	}()
	objects := tasks.objects
	if t.mapped, err = unix.Mmap(objects.ThreadTable.FD(), 0, int(unsafe.Sizeof(*t.shared)), unix.PROT_READ, unix.MAP_SHARED); err != nil {
		return nil, fmt.Errorf("mapping the table of threads: %w", err)
	}
	t.shared = (*bpf.SamplerThreadTable)(unsafe.Pointer(&t.mapped[0]))

	leader, err := tasks.findLeader()
	if err != nil {
		return nil, err
	}
	if err := objects.TargetTgid.Set(leader.Tgid); err != nil {
		return nil, fmt.Errorf("configuring BPF program: %w", err)
	}
	// With the wake-up hook attached first, no switch is seen whose wake-up could be missed.
	if err := errors.Join(t.hook("sched_wakeup", objects.OnWakeup), t.hook("sched_switch", objects.OnSwitch)); err != nil {
		return nil, err
	}
	if err := tasks.each(func(s *bpf.SamplerTaskInfo) error { return runProgram(objects.AddOffCpuThread, s.Task) }); err != nil {
		return nil, err
	}
	return t, nil
}

// begin starts the measured time at an instant, which is given on both clocks.
func (t *threadSampler) begin(at time.Time, nanos uint64) {
	t.began, t.latePasses.last = nanos, nanos
	t.now = func() uint64 { return nanos + uint64(time.Since(at)) }
}

func (t *threadSampler) hook(name string, program *ebpf.Program) error {
	hook, err := link.AttachRawTracepoint(link.RawTracepointOptions{Name: name, Program: program})
	if err == nil {
		t.hooks = append(t.hooks, hook)
	}
	return bpf.Explain("attaching to "+name, err)
}

func (t *threadSampler) unhook() {
	for _, hook := range t.hooks {
		_ = hook.Close()
	}
	t.hooks = nil
}

func (t *threadSampler) close() {
	t.unhook()
	if t.mapped != nil {
		_ = unix.Munmap(t.mapped)
	}
	t.mapped, t.threadTable = nil, threadTable{}
}

func (t *threadSampler) lost() (int64, error) {
	var dropped, noSlot uint64
	err := errors.Join(t.tasks.objects.LostIntervals.Get(&dropped), t.tasks.objects.TableFull.Get(&noSlot))
	return int64(dropped + noSlot), err
}

// take reports false for a record that is not from the scheduler's hooks.
func (t *threadSampler) take(record []byte) bool {
	if len(record) == int(unsafe.Sizeof(bpf.SamplerOffCpuInterval{})) {
		t.addInterval((*bpf.SamplerOffCpuInterval)(unsafe.Pointer(&record[0])))
		return true
	}
	raw := decodeRecord(record)
	if !raw.has(bpf.SamplerSampleFlagsSAMPLE_LEAVING) {
		return false
	}
	// The kernel's own workers for io_uring have no user side.
	if pc := raw.Sample.System.Pc; pc != 0 {
		// Only a full buffer leaves entries behind.
		if len(t.switchedOut) > len(t.shared.Tids) {
			clear(t.switchedOut)
		}
		var cut bool
		t.pcs, cut = unwindThread(t.tasks.unwinder, t.pcs[:0], pc, &raw.Regs, raw.system)
		t.switchedOut[raw.Sample.Tid] = switchedOut{raw.Sample.Time, t.blocked(cut, &raw.Regs, raw.Sample.Cause)}
	}
	return true
}

// blocked returns the entry of a thread that waits at t.pcs.
func (t *threadSampler) blocked(cut bool, regs *bpf.SamplerSavedRegs, cause bpf.SamplerCause) *stackEntry {
	attrs := stackAttrs{kind: callgraph.Wall, status: goruntime.Waiting, cut: cut, reason: reasonFor(regs, cause)}
	// The walk of a thread that works for Go ends where it was last in Go code.
	attrs.excluded = t.besideGo && t.tasks.unwinder.IsGo(t.pcs[len(t.pcs)-1])
	return t.aggregator.find(t.pcs, attrs)
}

// queued returns the entry for the same stack once the thread is runnable.
func (t *threadSampler) queued(blocked *stackEntry) *stackEntry {
	return t.aggregator.find(blocked.pcs, stackAttrs{kind: callgraph.Wall, status: goruntime.Runnable, cut: blocked.cut, excluded: blocked.excluded})
}

// addInterval counts an off-CPU interval that the kernel sampled. It is one observation, so all of
// it goes to the state, blocked or runnable, that the thread had at a random instant in it.
func (t *threadSampler) addInterval(a *bpf.SamplerOffCpuInterval) {
	from := t.switchedOut[a.Tid]
	delete(t.switchedOut, a.Tid)
	if from.since != a.Since || a.End < t.began {
		return
	}
	head, tail := t.latePasses.countedByKernel(a.Since, a.Until, a.End)
	if head+tail == 0 {
		return
	}
	instant := a.Since + rand.N(head+tail)
	if instant >= a.Since+head {
		instant = a.End - (instant - a.Since - head)
	}
	if a.Woken != 0 && instant >= a.Woken {
		from.entry = t.queued(from.entry)
	}
	t.aggregator.add(from.entry, rand.N(callgraph.NumFolds), float64(a.Weight)*float64(head+tail))
}
