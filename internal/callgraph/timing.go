package callgraph

import "time"

// Timing is what uprobes measured of one function over one period.
type Timing struct {
	Function string
	From, To time.Time
	Measured time.Duration // time with probes live; less than To-From across gaps

	Calls      int64 // calls that began
	Unfinished int64 // of those, the ones that ended in a panic or Goexit
	InFlight   int64 // of those, the ones still running at the end
	Lost       int64 // events that could not be recorded

	Latency Histogram // calls that were timed from entry to return
	Max     time.Duration

	// Checked counts the returns whose error result was read, and Errors those
	// where it was not nil. With nothing checked, there is no error rate.
	Checked, Errors int64

	// Time is the function's wall time in nanoseconds, by the duration of the
	// call that spent it. A recursive call's time counts once. Time and
	// Callees are empty unless the function's call sites were probed.
	Time    Histogram
	Callees []TimedCallee
}

// TimedCallee is what the probes at a function's call sites measured of one
// callee, over the calls of that function that returned.
type TimedCallee struct {
	Function string
	Calls    int64 // calls of the callee
	Within   int64 // calls of the caller that made at least one
	Nanos    int64 // sum of the callee's durations
	// Time is the part of the caller's Time that was spent in this callee,
	// by the duration of the caller's call.
	Time Histogram
}
