// Package sampler takes CPU and wall-clock stack samples of one process.
//
// Three sources feed one aggregator, which a flush turns into a callgraph.Profile:
//
//   - cpuSampler (cpu_*.go) has the kernel copy the running stack at each clock tick.
//   - goroutineSampler (goroutine_*.go) reads goroutines from a Go program's memory.
//   - threadSampler (thread_*.go) measures the off-CPU time of a native program's threads.
//
// The last two are the wall samplers. They work in passes: one pass looks at the target at a
// random instant, and stands for the time since the previous pass. A pass that cannot read
// everything draws from strata, which are groups of goroutines or threads that behave alike.
package sampler

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/goruntime"
	"github.com/probe/probe/internal/panics"
	"github.com/probe/probe/internal/process"
	"github.com/probe/probe/internal/symbols"
	"github.com/probe/probe/internal/unwind"
)

// The default rates are not round, so that they do not beat with the target's timers.
const (
	DefaultCPUHz  = 99
	DefaultWallHz = 49
	// MaxHz bounds both rates, and so the time taken from the target.
	MaxHz = 1000
)

const (
	// drainEvery is how often CPU samples are collected and the target is checked. That needs
	// ordinary system calls, which are costly (see alarm), so at a low rate it is done only once in
	// drainPeriods passes.
	drainEvery   = 500 * time.Millisecond
	drainPeriods = 18
	// During startupPeriod, the samples of a native target are collected more often.
	startupPeriod = 3 * drainEvery
	// maxPeriods bounds the time that one wall pass stands for. The rest of a
	// longer gap was not measured: crediting it to one instant would let that
	// instant outweigh many others.
	maxPeriods = 3
)

// Options configure a Sampler.
type Options struct {
	// Layout is that of the target's Go runtime. Without it, a Go program gets
	// CPU samples alone. Any other gets wall samples of its threads, and of the
	// goroutines of a Go library that it loads.
	Layout *goruntime.Layout
	// CPUHz and WallHz are samples a second, from 1 to MaxHz.
	CPUHz, WallHz int
	// Labelled keeps what FlushLabelled needs between flushes.
	Labelled bool
}

func (o Options) wallPeriod() time.Duration { return time.Second / time.Duration(o.WallHz) }

// A Labeller says which request a goroutine was serving at a time, in
// nanoseconds of CLOCK_MONOTONIC. It must not call the Sampler.
type Labeller func(goroutine uint64, at int64) (callgraph.Label, bool)

// Sampler samples one process in the background.
type Sampler struct {
	image *process.Image
	opts  Options
	alarm *alarm
	done  chan struct{}
	full  chan struct{}
	err   error // why sampling ended, once done is closed

	mu         sync.Mutex
	cpu        *cpuSampler
	cpuReader  *cpuSampleReader
	goroutines *goroutineSampler // nil without a layout
	threads    *threadSampler    // nil for a Go program
	tasks      *taskReader
	aggregator *aggregator
	symbols    *symbols.Table
	started    time.Time
	flushed    time.Time
	lastPass   time.Time
	drained    time.Time
	measured   time.Duration // since flushed

	registered   time.Time // see registerThreads
	triedLibrary bool
}

// Start begins sampling.
func Start(image *process.Image, opts Options) (*Sampler, error) {
	if min(opts.CPUHz, opts.WallHz) < 1 || max(opts.CPUHz, opts.WallHz) > MaxHz {
		return nil, fmt.Errorf("sampling rates of %d and %d Hz are not between 1 and %d", opts.CPUHz, opts.WallHz, MaxHz)
	}
	s := &Sampler{image: image, opts: opts, done: make(chan struct{}), full: make(chan struct{}, 1), aggregator: newAggregator(), symbols: symbols.New(image)}
	var err error
	if s.alarm, err = newAlarm(); err != nil {
		return nil, err
	}
	if err := image.Guard(s.begin); err != nil {
		s.alarm.close()
		s.release()
		return nil, err
	}
	s.flushed, s.lastPass = s.started, s.started
	go func() {
		defer close(s.done)
		s.err = panics.Catch(func() error { return image.Guard(s.run) })
		s.cpu.stopClocks()
		if s.threads != nil {
			s.threads.unhook()
		}
		if errors.Is(s.err, process.ErrGone) {
			s.err = image.Process.AwaitEnd()
		}
	}()
	return s, nil
}

// begin starts the instruments that the target needs.
func (s *Sampler) begin() (err error) {
	image, unwinder := s.image, unwind.New(s.image)
	native := hasNativeThreads(image, s.opts.Layout)
	if image.Go == nil {
		s.opts.Layout = libraryLayout(image, image.Modules()...)
	}
	if s.cpu, err = loadCPU(image, s.opts, native, s.take); err != nil {
		return err
	}
	s.cpuReader = &cpuSampleReader{
		unwinder: unwinder, aggregator: s.aggregator, period: s.cpu.period, native: native,
		overhead: newOverheadFilter(image, unwinder, s.kernelFrame),
	}
	s.tasks = &taskReader{objects: &s.cpu.objects, process: image.Process, unwinder: unwinder}
	// The setup below can be slow, so it all comes before the measured time begins.
	if _, err := s.tasks.findLeader(); err != nil {
		return err
	}
	if native {
		if s.threads, err = newThreadSampler(s.tasks, s.aggregator, s.opts.wallPeriod()); err != nil {
			return err
		}
	}
	if s.opts.Layout != nil {
		if err := s.startGoroutineSampler(); err != nil {
			return err
		}
	}
	if err := s.cpu.openClocks(); err != nil {
		return err
	}
	s.started, s.cpuReader.epoch = bothClocks()
	if s.threads != nil {
		s.threads.begin(s.started, uint64(s.cpuReader.epoch))
	}
	if s.goroutines != nil {
		s.goroutines.started = s.started
	}
	return nil
}

// take hands one record of the kernel's buffer to the sampler that it is for.
func (s *Sampler) take(record []byte) {
	if s.threads == nil || !s.threads.take(record) {
		s.cpuReader.take(record)
	}
}

// bothClocks returns one instant as a Time and in nanoseconds of CLOCK_MONOTONIC.
func bothClocks() (at time.Time, nanos int64) {
	// The thread may lose its processor between the two, so the closest pair is kept.
	closest := time.Duration(math.MaxInt64)
	for range 5 {
		before := time.Now()
		monotonic := bpf.Now()
		if gap := time.Since(before); gap < closest {
			closest, at, nanos = gap, before, monotonic
		}
	}
	return at, nanos
}

func (s *Sampler) run() error {
	// Intervals vary by half either way, so that no period in the target can
	// keep step with them.
	period := s.opts.wallPeriod()
	for next := s.started; ; {
		next = next.Add(period/2 + rand.N(period))
		if time.Since(next) > period {
			next = time.Now()
		}
		if !s.alarm.sleep(time.Until(next)) {
			return nil
		}
		if err := s.tick(); err != nil {
			return err
		}
	}
}

// tick makes a wall pass, and drains the CPU samples if that is due.
func (s *Sampler) tick() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.pass()
	if s.aggregator.bytes > flushBytes {
		select {
		case s.full <- struct{}{}:
		default:
		}
	}
	due := max(drainEvery, drainPeriods*s.opts.wallPeriod())
	// A library can be opened only while the target lives, and a program that has just been
	// started may exit soon.
	age := time.Since(s.started)
	young := s.threads != nil && age < startupPeriod
	if young {
		due = age / 3
	}
	if err == nil && time.Since(s.drained) < due && !s.cpu.filling() {
		return nil
	}
	s.drained = time.Now()
	// After an exec, reads fail in other ways than after an exit.
	if !s.image.Process.Alive() {
		return process.ErrGone
	}
	if young {
		s.image.Modules()
	}
	err = errors.Join(err, s.cpu.drain())
	if s.goroutines != nil {
		s.goroutines.tree.dropEnded()
	}
	return err
}

func (s *Sampler) pass() error {
	now := time.Now()
	interval := now.Sub(s.lastPass)
	s.lastPass = now
	// With the thread sampler no gap is unmeasured, since the kernel's hooks go on.
	if s.threads == nil {
		interval = min(interval, maxPeriods*s.opts.wallPeriod())
	}
	// While flushes are behind, time goes unmeasured so that memory stays bounded.
	if s.threads == nil && s.aggregator.bytes > 2*flushBytes {
		return nil
	}
	s.measured += interval
	held, stopped, err := s.tasks.checkStopped()
	if err == nil && s.threads != nil {
		err = s.threads.pass(stopped)
	}
	switch {
	case err != nil:
		return err
	case s.goroutines == nil:
		return s.adoptLibrary()
	case held:
		if err := s.registerThreads(); err != nil {
			return err
		}
	}
	return s.goroutines.pass(now.Sub(s.started), interval, stopped)
}

// Full receives when so many distinct stacks wait that it is time to flush them.
func (s *Sampler) Full() <-chan struct{} { return s.full }

// Done is closed when sampling has ended: by Stop, by an error, or because the
// target ended.
func (s *Sampler) Done() <-chan struct{} { return s.done }

// Stop ends sampling, and returns the error that ended it earlier, if any. The
// end of the target is not an error. A last Flush may follow.
func (s *Sampler) Stop() error {
	s.alarm.close()
	<-s.done
	if errors.Is(s.err, process.ErrGone) {
		return nil
	}
	return s.err
}

// Close stops sampling and frees what the kernel holds for it.
func (s *Sampler) Close() {
	_ = s.Stop()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.release()
}

func (s *Sampler) release() {
	if s.threads != nil {
		s.threads.close()
	}
	if s.cpu != nil {
		s.cpu.close()
	}
}
