package sampler

import (
	"errors"
	"fmt"
	"math/bits"
	"math/rand/v2"
	"os"
	"runtime"
	"time"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/ringbuf"
	"golang.org/x/sys/unix"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/goruntime"
	"github.com/probe/probe/internal/process"
	"github.com/probe/probe/internal/unwind"
)

// cpuSampler runs bpf/sampler.c on every processor's clock. Clocks on the
// processors rather than on the threads cover threads that start later, and
// add nothing to the target's context switches.
type cpuSampler struct {
	objects bpf.SamplerObjects
	events  []int
	ring    *ringbuf.Reader
	record  ringbuf.Record
	period  time.Duration

	unwinder *unwind.Unwinder
	ledger   *ledger
	family   *family // nil without a layout
	epoch    int64   // CLOCK_MONOTONIC at the start of sampling
	pcs      []process.Addr
	argument process.Addr // of find_thread
}

func startCPU(target bpf.Target, opts Options, unwinder *unwind.Unwinder, ledger *ledger) (_ *cpuSampler, err error) {
	spec, err := bpf.LoadSampler()
	if err != nil {
		return nil, err
	}
	spec.Maps["samples"].MaxEntries = ringSize(opts.CPUHz, runtime.NumCPU())
	if l := opts.Layout; l != nil {
		if err := errors.Join(spec.Variables["g_go_pc"].Set(l.G.GoPC), spec.Variables["g_parent_goid"].Set(l.G.ParentID)); err != nil {
			return nil, fmt.Errorf("configuring BPF program: %w", err)
		}
	}
	c := &cpuSampler{period: time.Second / time.Duration(opts.CPUHz), unwinder: unwinder, ledger: ledger}
	if err := bpf.Load(spec, target, &c.objects); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			c.close()
		}
	}()
	if c.ring, err = ringbuf.NewReader(c.objects.Samples); err != nil {
		return nil, fmt.Errorf("mapping the sample buffer: %w", err)
	}
	// With a deadline in the past, a read returns what is there and never waits.
	c.ring.SetDeadline(time.Unix(1, 0))
	return c, c.openClocks()
}

// ringSize leaves room for an eighth of a second of typical samples, and for
// several of the largest.
func ringSize(hz, cpus int) uint32 {
	const typical, least, most = 16 << 10, 2 << 20, 16 << 20
	return 1 << bits.Len(uint(min(max(typical*hz*cpus/8, least), most)-1))
}

func (c *cpuSampler) openClocks() error {
	cpus, err := ebpf.PossibleCPU()
	if err != nil {
		return err
	}
	attr := unix.PerfEventAttr{
		Type: unix.PERF_TYPE_SOFTWARE, Config: unix.PERF_COUNT_SW_CPU_CLOCK,
		Size: uint32(unsafe.Sizeof(unix.PerfEventAttr{})), Sample: uint64(c.period),
	}
	for cpu := range cpus {
		fd, err := unix.PerfEventOpen(&attr, -1, cpu, -1, unix.PERF_FLAG_FD_CLOEXEC)
		if errors.Is(err, unix.ENODEV) {
			continue // offline
		}
		if err == nil {
			c.events = append(c.events, fd)
			err = unix.IoctlSetInt(fd, unix.PERF_EVENT_IOC_SET_BPF, c.objects.OnTick.FD())
		}
		if err != nil {
			return bpf.Explain(fmt.Sprintf("starting the sampling clock on CPU %d", cpu), err)
		}
	}
	return nil
}

func (c *cpuSampler) stopClocks() {
	for _, fd := range c.events {
		_ = unix.Close(fd)
	}
	c.events = nil
}

func (c *cpuSampler) close() {
	c.stopClocks()
	if c.ring != nil {
		_ = c.ring.Close()
	}
	_ = c.objects.Close()
}

// counts returns how many samples the kernel took, and how many of those did
// not fit in the buffer.
func (c *cpuSampler) counts() (taken, lost uint64, err error) {
	err = errors.Join(c.objects.Lost.Get(&lost), c.objects.Taken.Get(&taken))
	return taken, lost, err
}

// position returns where the thread of an m lost its processor, or zero if it
// has one or is not known.
func (c *cpuSampler) position(m process.Addr) (at bpf.SamplerPosition) {
	// This is Program.Run as a raw system call; see alarm.
	c.argument = m
	attr := testRunAttr{program: uint32(c.objects.FindThread.FD()), contextSize: 8, context: unsafe.Pointer(&c.argument)}
	if _, _, errno := unix.RawSyscall(unix.SYS_BPF, unix.BPF_PROG_TEST_RUN, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr)); errno == 0 {
		_ = c.objects.Position.Get(&at)
	}
	return at
}

// testRunAttr is the "test" member of the kernel's union bpf_attr.
type testRunAttr struct {
	program     uint32
	_           [36]byte
	contextSize uint32
	_           uint32
	context     unsafe.Pointer
}

// filling reports whether the buffer should be drained before it is due.
func (c *cpuSampler) filling() bool { return c.ring.AvailableBytes() > c.ring.BufferSize()/4 }

// drain moves the kernel's samples to the ledger.
func (c *cpuSampler) drain() error {
	// Stop at what is there now, or a fast clock could keep this loop going.
	for left := c.ring.AvailableBytes(); left > 0; left -= len(c.record.RawSample) {
		switch err := c.ring.ReadInto(&c.record); {
		case errors.Is(err, os.ErrDeadlineExceeded):
			if c.ring.AvailableBytes() == 0 {
				return nil
			}
			c.record.RawSample = c.record.RawSample[:0]
		case err != nil:
			return fmt.Errorf("reading CPU samples: %w", err)
		default:
			c.add(c.record.RawSample)
		}
	}
	return nil
}

func (c *cpuSampler) add(raw []byte) {
	sample := (*bpf.SamplerSample)(unsafe.Pointer(&raw[0]))
	data := raw[unsafe.Sizeof(bpf.SamplerRecord{}):]
	system := unwind.Stack{Base: process.Addr(sample.System.Base), Bytes: data[:sample.System.Size]}
	goroutine := unwind.Stack{Base: process.Addr(sample.Goroutine.Base), Bytes: data[sample.System.Size:][:sample.Goroutine.Size]}

	s := situation{kind: callgraph.CPU, status: goruntime.Running}
	if sample.Flags&bpf.SamplerSampleFlagsSAMPLE_IN_SYSCALL != 0 {
		s.status = goruntime.InSyscall
	}
	c.pcs = c.pcs[:0]
	if len(system.Bytes) > 0 {
		s.cut = c.unwindSystem(sample, system) != unwind.Switched
	}
	if len(goroutine.Bytes) > 0 {
		end := c.unwindGoroutine(sample, goroutine)
		s.cut = end != unwind.Complete
		if end != unwind.Foreign {
			s.startPC = process.Addr(sample.StartPc)
		}
	}
	t, fold := c.ledger.find(c.pcs, s), rand.N(callgraph.NumFolds)
	if sample.Goid == 0 {
		c.ledger.add(t, fold, float64(c.period))
		return
	}
	g := goruntime.G{ID: sample.Goid, ParentID: sample.ParentGoid, GoPC: process.Addr(sample.GoPc)}
	who := c.family.lineage(g, time.Duration(int64(sample.Time)-c.epoch))
	c.ledger.note(record{tally: t, fold: uint8(fold), count: 1, nanos: int64(c.period), who: who})
}

func (c *cpuSampler) unwindSystem(sample *bpf.SamplerSample, stack unwind.Stack) (end unwind.End) {
	start := unwind.Start{PC: process.Addr(sample.System.Pc), SP: process.Addr(sample.System.Sp)}
	c.pcs, end = c.unwinder.System(c.pcs, start, stack)
	if len(c.pcs) == 0 {
		c.pcs = append(c.pcs, start.PC) // C, or the vDSO
	}
	// Around a vDSO call, the runtime records the caller's frame in the m.
	if sample.VdsoSp-sample.System.Base < sample.System.Size && len(c.pcs) == 1 {
		caller := unwind.Start{PC: process.Addr(sample.VdsoPc), SP: process.Addr(sample.VdsoSp), Resumed: true}
		c.pcs, end = c.unwinder.System(c.pcs, caller, stack)
	}
	return end
}

func (c *cpuSampler) unwindGoroutine(sample *bpf.SamplerSample, stack unwind.Stack) (end unwind.End) {
	start := unwind.Start{
		PC: process.Addr(sample.Goroutine.Pc), SP: process.Addr(sample.Goroutine.Sp),
		Resumed: sample.Flags&bpf.SamplerSampleFlagsSAMPLE_RESUMED != 0,
	}
	inner := len(c.pcs)
	c.pcs, end = c.unwinder.Goroutine(c.pcs, start, stack)
	if end == unwind.Foreign && !start.Resumed {
		// A thread that has just hit a uprobe's int3 has its pc one byte into
		// an instruction that has not run.
		start.PC--
		c.pcs, end = c.unwinder.Goroutine(c.pcs[:inner], start, stack)
	}
	if end == unwind.Foreign {
		// Some frame on the way was wrong, so only the first is sure.
		c.pcs = append(c.pcs[:inner], process.Addr(sample.Goroutine.Pc))
	}
	return end
}
