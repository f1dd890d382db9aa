// Package uprobe times every call of chosen functions in a live process, and
// keeps what that costs the process within a budget.
package uprobe

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"github.com/cilium/ebpf/ringbuf"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/goruntime"
	"github.com/probe/probe/internal/process"
	"github.com/probe/probe/internal/unwind"
)

// Limits on sessions.
const (
	MaxDuration  = 600 * time.Second
	MaxSessions  = 5  // on one target, over all probe processes
	MaxFunctions = 50 // in one session; MAX_FUNCTIONS in bpf/timer.h
)

// Function is something to time under one name.
type Function struct {
	Name   string
	Bodies []*dwarf.Func   // more than one for a generic or overloaded function
	Module *process.Module // that has the bodies; nil is the executable
}

// Options configure a Session.
type Options struct {
	// Layout is that of the target's Go runtime. Native functions need none.
	Layout *goruntime.Layout
	// Duration ends the session. Zero means MaxDuration.
	Duration time.Duration
	// Callees also times the calls that each function makes.
	Callees bool
	// Args captures the arguments and results of outliers.
	Args bool
	// Every times only one call in this many. All are still counted.
	Every int
	// Only calls that last from MinDuration to MaxDuration are kept as outliers.
	// Zero is no bound.
	MinDuration, MaxDuration time.Duration
	// Budget is the fraction of a core that all probes may cost the target. Zero
	// means DefaultBudget.
	Budget float64
	// Unasked marks probes that the user did not ask for, which get a quarter of
	// the budget and keep no outliers.
	Unasked bool
	// Endless lets an Unasked session that only counts and times go on until it
	// is stopped, in place of a Duration.
	Endless bool
	// Failures keeps each call that returns an error, for Session.Failures.
	Failures bool

	singleLinks bool // as on a kernel without uprobe_multi
}

// Check reports options that are out of bounds for a session of n functions.
func (o *Options) Check(n int) error {
	switch {
	case n < 1 || n > MaxFunctions:
		return fmt.Errorf("a session times from 1 to %d functions, not %d", MaxFunctions, n)
	case o.Duration < 0 || o.Duration > MaxDuration:
		return fmt.Errorf("a session lasts at most %.0f s, not %v", MaxDuration.Seconds(), o.Duration)
	case o.Endless && (!o.Unasked || o.Duration != 0 || o.Callees || o.Args || o.Failures):
		return errors.New("an endless session must be unasked, and have no duration, callees, arguments or failures")
	case o.Every < 0 || o.Every > 1e9:
		return fmt.Errorf("cannot time one call in %d; give a number from 1 to 1000000000", o.Every)
	case o.MinDuration < 0 || o.MaxDuration < 0:
		return errors.New("the bounds on a call's duration cannot be negative")
	case o.MaxDuration > 0 && o.MaxDuration < o.MinDuration:
		return fmt.Errorf("no call lasts at least %v and at most %v", o.MinDuration, o.MaxDuration)
	}
	return nil
}

// timedFunction is the state of one Function.
type timedFunction struct {
	Function
	file     file
	actions  uint8 // of all its sites
	links    links
	meter    costMeter
	from, to time.Time // to is zero while it is probed
	stop     Stop
	// abandoned holds the calls that were found never to have returned.
	abandoned map[bpf.TimerCallKey]uint64 // to the time at which each began
	// swept counts the abandoned calls that sweep deleted from the kernel's map,
	// and sweptLive the live calls that it deleted by mistake.
	swept, sweptLive int64
	warnings         []string
	advice           []advice.Text

	placements  []placement
	callers     int      // that are probed
	callerSites []uint64 // their addresses
	inLibrary   bool     // some of its probes are outside the executable
}

// Session is a set of probes on one process.
type Session struct {
	image   *process.Image
	opts    Options
	linker  linker
	keeper  *keeper
	objects bpf.TimerObjects
	// phaseMap holds objects.Phases. Zeros in it switch every function off.
	phaseMap *ebpf.Map
	forks    link.Link // nil where children lose their probes by themselves
	wakeups  *ringbuf.Reader
	bodies   []body
	done     chan struct{} // closed once every probe is gone
	closing  sync.WaitGroup

	failureLog     failureLog
	threadsAtStart map[string]threadTime // only with Callees

	reading  sync.Mutex
	failures []Failure
	callees  calleeNames
	unwinder *unwind.Unwinder
	errors   *goruntime.Errors

	mu        sync.Mutex
	functions []*timedFunction
	phases    [MaxFunctions]bpf.TimerPhase
	slot      budgetSlot
	accounts  []*account
	settled   time.Time
	swept     time.Time

	probes      int        // that have been placed
	unprobedAt  time.Time  // when they were last removed from the target's children
	unprobing   sync.Mutex // held until that is done
	callersSeen uint64
	callerSites map[uint64]bpf.TimerCallerSite
}

// Start probes functions. If any cannot be timed safely, it probes none.
func Start(image *process.Image, functions []Function, opts Options) (_ *Session, err error) {
	if err := opts.Check(len(functions)); err != nil {
		return nil, err
	}
	if err := bpf.CheckPrivileges(); err != nil {
		return nil, err
	}
	opts.Duration, opts.Budget = cmp.Or(opts.Duration, MaxDuration), cmp.Or(opts.Budget, DefaultBudget)
	s := &Session{
		image: image, opts: opts, swept: time.Now(), linker: newLinker(opts.singleLinks), done: make(chan struct{}),
		callees: newCalleeNames(image), unwinder: unwind.New(image), errors: goruntime.NewErrors(image), callerSites: map[uint64]bpf.TimerCallerSite{},
	}
	defer func() {
		if err != nil {
			s.detachAll()
			s.release()
		}
	}()
	if s.keeper, err = liveKeeper(); err != nil {
		return nil, err
	}
	if err := image.Guard(func() error { return s.prepare(functions) }); err != nil {
		return nil, err
	}
	if s.wakeups, err = ringbuf.NewReader(s.objects.Wakeups); err != nil {
		return nil, fmt.Errorf("mapping the wake-up buffer: %w", err)
	}
	if opts.Failures {
		if s.failureLog.ring, err = ringbuf.NewReader(s.objects.Failures); err != nil {
			return nil, fmt.Errorf("mapping the buffer of failed calls: %w", err)
		}
		s.failureLog.ring.SetDeadline(time.Now()) // so that no read waits
	}
	s.accounts, s.settled = accounts(opts.Budget, opts.Unasked, s.slot.publish(spending{Unasked: opts.Unasked})), time.Now()
	if opts.Callees {
		s.threadsAtStart = threadTimes(image.Process.PID)
	}
	if err := image.Guard(s.attach); err != nil {
		return nil, err
	}
	go s.supervise(time.Now().Add(opts.Duration))
	return s, nil
}

func (f *timedFunction) native() bool { return f.Bodies[0].Flags&dwarf.FuncNative != 0 }

func (f *timedFunction) warn(text string) {
	if !slices.Contains(f.warnings, text) {
		f.warnings = append(f.warnings, text)
	}
}

func (s *Session) setPhase(phase bpf.TimerPhase, functions ...int) {
	for _, id := range functions {
		s.phases[id] = phase
	}
	// This only copies to memory that is shared with the kernel.
	_ = s.objects.Phases.Set(s.phases)
}

// Done is closed once the session has removed all its probes.
func (s *Session) Done() <-chan struct{} { return s.done }

// Stop removes the probes, giving why as the reason. Results stay readable.
func (s *Session) Stop(why Stop) {
	s.mu.Lock()
	s.end(why, s.active()...)
	s.mu.Unlock()
	_ = s.wakeups.Flush() // wakes supervise
	<-s.done
}

// Close stops the session and frees what the kernel holds for it.
func (s *Session) Close() {
	s.Stop(Stop{Cause: Requested})
	s.release()
}

func (s *Session) detachAll() {
	s.mu.Lock()
	for _, f := range s.functions {
		s.closing.Go(f.links.close)
		f.links = nil
	}
	s.mu.Unlock()
	s.closing.Wait()
	if s.forks != nil {
		_ = s.forks.Close()
	}
	s.slot.release()
}

func (s *Session) release() {
	for _, ring := range []*ringbuf.Reader{s.wakeups, s.failureLog.ring} {
		if ring != nil {
			_ = ring.Close()
		}
	}
	_ = s.objects.Close()
	_ = s.phaseMap.Close()
}
