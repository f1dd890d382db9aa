// Package sampler takes CPU and wall-clock stack samples of one process.
package sampler

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/goruntime"
	"github.com/probe/probe/internal/process"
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
	// drainEvery is how often CPU samples are collected and the target is checked.
	// That takes ordinary system calls (see alarm), so at a low rate it waits
	// for drainPeriods passes.
	drainEvery   = 500 * time.Millisecond
	drainPeriods = 18
	// maxPeriods bounds the time that one wall pass stands for. The rest of a
	// longer gap was not measured: crediting it to one instant would let that
	// instant outweigh many others.
	maxPeriods = 3
)

// Options configure a Sampler.
type Options struct {
	// Layout is that of the target's Go runtime. Without it there are CPU
	// samples alone, with little more than their innermost frames.
	Layout *goruntime.Layout
	// CPUHz and WallHz are samples a second, from 1 to MaxHz.
	CPUHz, WallHz int
	// Labelled keeps what FlushLabelled needs between flushes.
	Labelled bool
}

// A Labeller says which request a goroutine was serving at a time, in
// nanoseconds of CLOCK_MONOTONIC. It must not call the Sampler.
type Labeller func(goroutine uint64, at int64) (callgraph.Label, bool)

// Sampler samples one process in the background.
type Sampler struct {
	image *process.Image
	opts  Options
	alarm *alarm
	done  chan struct{}
	err   error // why sampling ended, once done is closed

	mu       sync.Mutex
	cpu      *cpuSampler
	wall     *wallSampler // nil without a layout
	ledger   *ledger
	symbols  *Symbols
	started  time.Time
	flushed  time.Time
	lastPass time.Time
	drained  time.Time
	measured time.Duration // since flushed
}

// Start begins sampling.
func Start(image *process.Image, opts Options) (*Sampler, error) {
	if min(opts.CPUHz, opts.WallHz) < 1 || max(opts.CPUHz, opts.WallHz) > MaxHz {
		return nil, fmt.Errorf("sampling rates of %d and %d Hz are not between 1 and %d", opts.CPUHz, opts.WallHz, MaxHz)
	}
	target, err := goruntime.Target(image.Process, opts.Layout)
	if err != nil {
		return nil, err
	}
	s := &Sampler{
		image: image, opts: opts, done: make(chan struct{}),
		ledger: newLedger(), symbols: NewSymbols(image),
	}
	unwinder := unwind.New(image)
	if opts.Layout != nil {
		code := newCode(s.symbols, opts.Layout)
		s.wall = &wallSampler{
			code: code, family: newFamily(code), labelled: opts.Labelled,
			image: image, layout: opts.Layout, unwinder: unwinder, ledger: s.ledger,
			random: rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())), draws: firstDraws, nextCensus: secondCensus,
		}
		if err := image.Guard(s.wall.enrol); err != nil {
			return nil, err
		}
	}
	if s.alarm, err = newAlarm(); err != nil {
		return nil, err
	}
	if s.cpu, err = startCPU(target, opts, unwinder, s.ledger); err != nil {
		s.alarm.close()
		return nil, err
	}
	s.started, s.cpu.epoch = bothClocks()
	if s.wall != nil {
		s.wall.position, s.wall.started, s.cpu.family = s.cpu.position, s.started, s.wall.family
	}
	s.flushed, s.lastPass = s.started, s.started
	go func() {
		defer close(s.done)
		s.err = image.Guard(s.run)
		s.cpu.stopClocks()
	}()
	return s, nil
}

// bothClocks returns one instant as a Time and in nanoseconds of CLOCK_MONOTONIC.
func bothClocks() (at time.Time, nanos int64) {
	// The thread may lose its processor between the two, so the closest pair is kept.
	closest := time.Duration(math.MaxInt64)
	for range 5 {
		var ts unix.Timespec
		before := time.Now()
		_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &ts)
		if gap := time.Since(before); gap < closest {
			closest, at, nanos = gap, before, ts.Nano()
		}
	}
	return at, nanos
}

func (s *Sampler) run() error {
	// Intervals vary by half either way, so that no period in the target can
	// keep step with them.
	period := time.Second / time.Duration(s.opts.WallHz)
	for next := s.started; ; {
		if next = next.Add(period/2 + rand.N(period)); time.Since(next) > period {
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

func (s *Sampler) tick() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.pass()
	due := max(drainEvery, drainPeriods*time.Second/time.Duration(s.opts.WallHz))
	if err == nil && time.Since(s.drained) < due && !s.cpu.filling() {
		return nil
	}
	s.drained = time.Now()
	// After an exec, reads fail in other ways than after an exit.
	if !s.image.Process.Alive() {
		return process.ErrGone
	}
	err = errors.Join(err, s.cpu.drain())
	if s.wall != nil {
		s.wall.family.forget()
	}
	return err
}

func (s *Sampler) pass() error {
	now := time.Now()
	interval := min(now.Sub(s.lastPass), maxPeriods*time.Second/time.Duration(s.opts.WallHz))
	s.lastPass = now
	s.measured += interval
	if s.wall == nil {
		return nil
	}
	return s.wall.pass(now.Sub(s.started), interval)
}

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
	s.cpu.close()
}

// Stats are running totals since Start.
type Stats struct {
	// Taken counts CPU samples. Lost is those of them that no profile has,
	// because the kernel's buffer was full.
	Taken, Lost int64
	// Goroutines is the most that the target has had at one time.
	Goroutines int
}

// Stats returns the totals so far.
func (s *Sampler) Stats() (Stats, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	taken, lost, err := s.cpu.counts()
	stats := Stats{Taken: int64(taken), Lost: int64(lost)}
	if s.wall != nil {
		stats.Goroutines = len(s.wall.roster.slots)
	}
	return stats, err
}

// Flush returns what was sampled since the last Flush.
func (s *Sampler) Flush() (*callgraph.Profile, error) { return s.FlushLabelled(nil) }

// FlushLabelled is Flush with each sample labelled by the request that it was
// taken in. The labeller may be nil, and is asked only if Options.Labelled is set.
func (s *Sampler) FlushLabelled(label Labeller) (*callgraph.Profile, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.image.Process.Alive() {
		s.symbols = NewSymbols(s.image)
	}
	out := &namer{symbols: s.symbols, layout: s.opts.Layout, frames: map[process.Addr][]int32{}}
	err := s.image.Guard(func() error {
		// Samples since an exec are of another program, and cannot be told apart.
		if !s.image.Process.Replaced() {
			if err := s.cpu.drain(); err != nil {
				return err
			}
		}
		if label != nil && s.opts.Labelled {
			s.ledger.label(func(goroutine uint64, at int64) (callgraph.Label, bool) { return label(goroutine, s.cpu.epoch+at) })
		}
		s.ledger.flush(out)
		if s.wall != nil {
			s.wall.reportWaits(out)
		}
		return nil
	})
	out.Cover(s.flushed, s.lastPass, s.measured)
	s.flushed, s.measured = s.lastPass, 0
	return out.Profile(), err
}
