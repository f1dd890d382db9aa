package store

import (
	"time"

	"github.com/probe/probe/internal/callgraph"
)

// Overlap finds how many processes were measured at once, from their periods.
type Overlap struct {
	Spanned time.Duration // the time in a period, summed over the processes
	Covered time.Duration // the time in a period of any process
	end     time.Time
	ends    map[Origin]time.Time // by host and pid
}

// Add takes a period. They must come oldest first.
func (o *Overlap) Add(origin Origin, from, to time.Time) {
	beyond := func(end *time.Time) time.Duration {
		begin := callgraph.Later(from, *end)
		*end = callgraph.Later(to, *end)
		return max(to.Sub(begin), 0)
	}
	o.Covered += beyond(&o.end)
	o.Spanned += origin.Spanned
	if origin.Spanned > 0 {
		return
	}
	if o.ends == nil {
		o.ends = map[Origin]time.Time{}
	}
	process := Origin{Host: origin.Host, PID: origin.PID}
	end := o.ends[process]
	o.Spanned += beyond(&end)
	o.ends[process] = end
}

// Processes returns how many processes were measured at once, on average.
func (o *Overlap) Processes() float64 {
	if o.Covered <= 0 || o.Spanned <= 0 {
		return 1
	}
	return o.Spanned.Seconds() / o.Covered.Seconds()
}
