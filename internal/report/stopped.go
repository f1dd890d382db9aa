package report

import (
	"fmt"

	"github.com/probe/probe/internal/callgraph"
)

// Stop is the part of a profile, in percent, for which the process was stopped. That
// holds up all its code alike, so no function is to blame.
type Stop float64

// A stop is worth a warning from notedStop, and is the whole finding from wholeStop.
const notedStop, wholeStop Stop = 5, 90

// AfterStop is the advice for a process that is stopped.
const AfterStop = "Let it go on, as `kill -CONT` does after a signal, and measure again."

// StopOf finds for how much of a profile the process was stopped.
func StopOf(p *callgraph.Profile) Stop {
	var all, stopped callgraph.Amount
	for i := range p.Samples {
		if s := &p.Samples[i]; s.Kind == callgraph.Wall {
			all.Add(s)
			if s.State == callgraph.Stopped {
				stopped.Add(s)
			}
		}
	}
	pct, _, _ := stopped.Share(&all)
	return Stop(pct)
}

// Whole reports whether the stop is all that there is to say of the profile.
func (s Stop) Whole() bool { return s >= wholeStop }

// Finding says the stop as a sentence.
func (s Stop) Finding() string { return "The " + s.String() + "." }

func (s Stop) String() string {
	return fmt.Sprintf("process was stopped for %.0f%% of the time, by a signal, a debugger or a frozen cgroup", float64(s))
}
