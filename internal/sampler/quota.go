package sampler

import "time"

// draw is how a pass reads one kind of stratum.
type draw struct {
	quota, maxQuota float64 // of goroutines from each stratum
	budget          time.Duration
	// enough goroutines are read whatever the time. On a busy host even a small
	// pass runs long, and reading fewer would cost accuracy and save little.
	enough int
	batch  int // goroutines in one system call
}

// firstDraws are those of active strata and of still ones. Their budgets come to
// 0.75% of a core at the default rate. A goroutine that moves while its stack is
// read is lost to that pass, so active ones are read few at a time.
var firstDraws = [2]draw{
	{quota: 32, maxQuota: 1024, budget: 110 * time.Microsecond, enough: 40, batch: 8},
	{quota: 8, maxQuota: 128, budget: 40 * time.Microsecond, enough: 24, batch: 128},
}

// adjust moves the quota toward the budget, in steps so small that one pass
// that was descheduled matters little.
func (d *draw) adjust(read int, took time.Duration) {
	const minQuota = 0.5
	step := 1.1
	if read > d.enough {
		step = min(max(float64(d.budget)/float64(took), 0.9), step)
	}
	d.quota = min(max(d.quota*step, minQuota), d.maxQuota)
}
