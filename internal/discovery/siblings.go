package discovery

import (
	"slices"
	"time"
)

// Source is the process in which some calls were timed. It is zero if they are of
// a whole service.
type Source struct {
	Process Process
	Started time.Time
}

// Process tells a service's processes apart.
type Process struct {
	Host, BuildID string
	PID           int
}

// A service's processes can differ for good, by their host or their role. Its figures
// then move whenever one gets more of the calls, or is measured for longer, although
// nothing has changed. So each process is also compared with its own past.

// periodSplit is the periods on either side of a time.
type periodSplit struct {
	past, present []*Calls
	measured      map[Process]bool // in the past
	builds        map[string]bool  // of those
	first         time.Time        // the middle of the past's first period
}

func splitPeriods(periods []Calls, at time.Time) *periodSplit {
	d := &periodSplit{measured: map[Process]bool{}, builds: map[string]bool{}}
	for i := range periods {
		p := &periods[i]
		if (Epoch{Start: at}).Holds(p.From, p.To) {
			d.present = append(d.present, p)
			continue
		}
		if middle := p.From.Add(p.To.Sub(p.From) / 2); len(d.past) == 0 || middle.Before(d.first) {
			d.first = middle
		}
		d.past = append(d.past, p)
		d.measured[p.Source.Process], d.builds[p.Source.Process.BuildID] = true, true
	}
	return d
}

// isSuccessor reports whether the past as a whole is a baseline for a process that was not
// measured in it. It is not for a sibling that ran the same build all that time.
func (d *periodSplit) isSuccessor(s Source) bool {
	return s.Process == Process{} || len(d.builds) > 1 || !d.builds[s.Process.BuildID] || s.Started.After(d.first)
}

// hasBaseline reports whether any process of the present has one.
func (d *periodSplit) hasBaseline() bool {
	return slices.ContainsFunc(d.present, func(p *Calls) bool { return d.measured[p.Source.Process] || d.isSuccessor(p.Source) })
}

// withinProcesses reports whether at least half of the rise in some kind of call is
// left when each process is compared with its own baseline. count returns how many
// calls of a period are of that kind, and out of how many.
func (d *periodSplit) withinProcesses(count func(*Calls) (some, all int64)) bool {
	type tally struct{ some, all float64 }
	var whole tally
	own := map[Process]tally{}
	for _, p := range d.past {
		some, all := count(p)
		t := own[p.Source.Process]
		own[p.Source.Process] = tally{t.some + float64(some), t.all + float64(all)}
		whole = tally{whole.some + float64(some), whole.all + float64(all)}
	}
	var rise, within float64
	for _, p := range d.present {
		some, all := count(p)
		over := func(t tally) float64 { return float64(some) - float64(all)*t.some/t.all }
		rise += over(whole)
		if t := own[p.Source.Process]; t.all > 0 {
			within += over(t)
		} else if d.isSuccessor(p.Source) {
			within += over(whole)
		}
	}
	return 2*within >= rise
}
