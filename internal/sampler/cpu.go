package sampler

import (
	"errors"
	"fmt"
	"os"
	"time"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/ringbuf"
	"golang.org/x/sys/unix"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/goruntime"
	"github.com/probe/probe/internal/process"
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

	// take is given each record of the buffer, and must not keep it.
	take func(raw []byte)
}

func loadCPU(image *process.Image, opts Options, take func([]byte)) (*cpuSampler, error) {
	target, err := goruntime.Target(image.Process, opts.Layout)
	if err != nil {
		return nil, err
	}
	spec, err := configure(image, opts)
	if err != nil {
		return nil, fmt.Errorf("configuring BPF program: %w", err)
	}
	c := &cpuSampler{period: time.Second / time.Duration(opts.CPUHz), take: take}
	if err := bpf.Load(spec, target, &c.objects); err != nil {
		return nil, err
	}
	if c.ring, err = ringbuf.NewReader(c.objects.Samples); err != nil {
		c.close()
		return nil, fmt.Errorf("mapping the sample buffer: %w", err)
	}
	// With a deadline in the past, a read returns what is there and never waits.
	c.ring.SetDeadline(time.Unix(1, 0))
	return c, nil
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
	if run(c.objects.FindThread, uint64(m)) == nil {
		_ = c.objects.Position.Get(&at)
	}
	return at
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
			c.take(c.record.RawSample)
		}
	}
	return nil
}
