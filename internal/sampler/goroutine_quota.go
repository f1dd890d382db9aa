package sampler

import "time"

// readQuota limits how many goroutines a pass reads from the active strata, or from the still ones.
type readQuota struct {
	quota, maxQuota float64 // of goroutines from each stratum
	budget          time.Duration
	// minReads goroutines are read whatever the time. On a busy host even a small
	// pass runs long, and reading fewer would cost accuracy and save little.
	minReads int
	batch    int // goroutines in one system call
}

// initialQuotas are for active strata and for still ones. Their budgets come to 0.75% of a core at
// the default rate. A goroutine that moves between the reads of its g and its stack is lost to that
// pass, so active ones are read in small batches.
var initialQuotas = [2]readQuota{
	{quota: 32, maxQuota: 1024, budget: 110 * time.Microsecond, minReads: 40, batch: 8},
	{quota: 8, maxQuota: 128, budget: 40 * time.Microsecond, minReads: 24, batch: 128},
}

// adjust moves the quota toward the budget, in steps so small that one pass
// that was descheduled matters little.
func (q *readQuota) adjust(read int, took time.Duration) {
	const minQuota = 0.5
	step := 1.1
	if read > q.minReads {
		step = min(max(float64(q.budget)/float64(took), 0.9), step)
	}
	q.quota = min(max(q.quota*step, minQuota), q.maxQuota)
}
