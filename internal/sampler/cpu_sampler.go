package sampler

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"time"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/ringbuf"
	"golang.org/x/sys/unix"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/goruntime"
	"github.com/probe/probe/internal/process"
)

// cpuSampler runs bpf/sampler.c from a perf clock event on every processor. Clocks per processor,
// unlike clocks per thread, cover threads that start later and add nothing to the target's context
// switches.
type cpuSampler struct {
	objects bpf.SamplerObjects
	// current holds the program that the clocks run. It points to objects until a reload.
	current *bpf.SamplerObjects
	events  []int
	ring    *ringbuf.Reader
	record  ringbuf.Record
	period  time.Duration

	// take is given each record of the buffer, and must not keep it.
	take func(record []byte)
}

func loadCPU(image *process.Image, opts Options, native bool, take func([]byte)) (_ *cpuSampler, err error) {
	c := &cpuSampler{period: time.Second / time.Duration(opts.CPUHz), take: take}
	if err := loadObjects(image, opts, native, nil, &c.objects); err != nil {
		return nil, err
	}
	c.current = &c.objects
	if c.ring, err = ringbuf.NewReader(c.objects.Samples); err != nil {
		c.close()
		return nil, fmt.Errorf("mapping the sample buffer: %w", err)
	}
	// With a deadline in the past, a read returns what is there and never waits.
	c.ring.SetDeadline(time.Unix(1, 0))
	return c, nil
}

// loadObjects loads the programs into objects. They write to buffer, or to a new one if it is nil.
func loadObjects(image *process.Image, opts Options, native bool, buffer *ebpf.Map, objects *bpf.SamplerObjects) error {
	target, err := goruntime.Target(image.Process, opts.Layout)
	if err != nil {
		return err
	}
	spec, err := configureSpec(image, opts, native)
	if err != nil {
		return fmt.Errorf("configuring BPF program: %w", err)
	}
	var shared map[string]*ebpf.Map
	if buffer != nil {
		shared = map[string]*ebpf.Map{"samples": buffer}
	}
	return bpf.LoadSharing(spec, target, objects, shared)
}

// reload switches the clocks to a program that knows a Go runtime loaded after the start.
func (c *cpuSampler) reload(image *process.Image, opts Options) error {
	objects := new(bpf.SamplerObjects)
	if err := loadObjects(image, opts, false, c.objects.Samples, objects); err != nil {
		return err
	}
	c.stopClocks()
	c.current = objects
	return c.openClocks()
}

// loaded returns the objects, and those of a reload.
func (c *cpuSampler) loaded() []*bpf.SamplerObjects {
	return slices.Compact([]*bpf.SamplerObjects{&c.objects, c.current})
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
			err = unix.IoctlSetInt(fd, unix.PERF_EVENT_IOC_SET_BPF, c.current.OnTick.FD())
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
	for _, objects := range c.loaded() {
		_ = objects.Close()
	}
}

// counts returns how many samples the kernel took, and how many of those did
// not fit in the buffer.
func (c *cpuSampler) counts() (taken, lost uint64, err error) {
	for _, objects := range c.loaded() {
		var t, l uint64
		err = errors.Join(err, objects.Lost.Get(&l), objects.Taken.Get(&t))
		taken, lost = taken+t, lost+l
	}
	return taken, lost, err
}

// position returns the user registers that the kernel saved when the thread of an m lost its
// processor. It is zero if the thread is running or unknown.
func (c *cpuSampler) position(m process.Addr) (at bpf.SamplerPosition) {
	if runProgram(c.current.FindThread, uint64(m)) == nil {
		_ = c.current.Position.Get(&at)
	}
	return at
}

// registerThread tells position which thread an m has. It does nothing if the map is full.
func (c *cpuSampler) registerThread(m process.Addr, thread *bpf.SamplerTaskInfo) {
	_ = c.current.Threads.Put(uint64(m), [2]uint64{thread.Task, uint64(thread.Tid)})
}

// filling reports whether the buffer should be drained before it is due.
func (c *cpuSampler) filling() bool { return c.ring.AvailableBytes() > c.ring.BufferSize()/4 }

// drain passes the buffer's records to take.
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
			c.take(c.record.RawSample)
		}
	}
	return nil
}
