package uprobe

import (
	"os"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/process"
)

// Costs are what one hit of a probe takes from the thread that hits it.
type Costs struct{ Emulated, Stepped time.Duration }

// HitCosts measures the costs on this machine, by probing two instructions of
// probe itself. They differ tenfold between hosts, with virtualisation and
// speculation mitigations, so no constant would do for the budget.
var HitCosts = bpf.Remember(func() (Costs, error) {
	if err := bpf.CheckPrivileges(); err != nil {
		return Costs{}, err
	}
	if err := bpf.CheckRoom(4); err != nil {
		return Costs{}, bpf.Explain("loading a uprobe program", err)
	}
	offsets, err := calibrationOffsets()
	if err != nil {
		return Costs{}, err
	}
	exe, err := os.Open("/proc/self/exe")
	if err != nil {
		return Costs{}, err
	}
	defer exe.Close()
	l := newLinker(false)
	prog, err := l.emptyProgram()
	if err != nil {
		return Costs{}, bpf.Explain("loading a uprobe program", err)
	}
	defer prog.Close()
	attached, err := l.attach(exe, os.Getpid(), prog, offsets)
	if err != nil {
		return Costs{}, err
	}
	costs := Costs{Emulated: medianCost(emulated), Stepped: medianCost(stepped)}
	go attached.close()
	return costs, nil
})

// These are in assembly, so that each is known to have an instruction of its kind.
func stepped()
func emulated()
func calibrationSites() (emulatedAt, steppedAt uintptr)

func calibrationOffsets() ([]dwarf.Offset, error) {
	self, err := process.Open(os.Getpid())
	if err != nil {
		return nil, err
	}
	defer self.Close()
	mappings, err := self.Mappings()
	var offsets []dwarf.Offset
	first, second := calibrationSites()
	for _, addr := range []process.Addr{process.Addr(first), process.Addr(second)} {
		for _, m := range mappings {
			if m.Start <= addr && addr < m.End {
				offsets = append(offsets, m.Offset+dwarf.Offset(addr-m.Start))
			}
		}
	}
	return offsets, err
}

// medianCost goes by the thread's own clock. On a crowded host the wall clock also
// counts other threads' turns, and can make a hit seem four times as costly.
func medianCost(probed func()) time.Duration {
	const rounds, hits = 9, 40
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	used := func() time.Duration {
		var now unix.Timespec
		_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &now)
		return time.Duration(now.Nano())
	}
	var costs [rounds]time.Duration
	for i := range costs {
		began := used()
		for range hits {
			probed()
		}
		costs[i] = (used() - began) / hits
	}
	slices.Sort(costs[:])
	return costs[rounds/2]
}

// of returns what the budget charges for a hit: the trap, and an estimate of the work
// of bpf/timer.c, which the empty program does not do.
func (c Costs) of(emulated bool, opts *Options) time.Duration {
	const timing, callees, arguments = 400 * time.Nanosecond, 300 * time.Nanosecond, 500 * time.Nanosecond
	work := timing
	if opts.Callees {
		work += callees
	}
	if opts.Args {
		work += arguments
	}
	if emulated {
		return c.Emulated + work
	}
	return c.Stepped + work
}
