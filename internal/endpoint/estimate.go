package endpoint

import (
	"math"
	"slices"
)

// Windows are placed at random, so weighting each by the gaps that it stands for gives an unbiased
// count (Horvitz-Thompson). That count is noisy. It is also too low for a saturated server, which
// the probes slow down exactly while they are looking. A ratio estimator mends both. It scales the
// weights until the windows account for as much of a counter, such as the bytes read, as the gaps
// really had.

const (
	// minWindows is the fewest windows from which the counters' fit can be judged.
	minWindows = 4
	// The clock cannot see that the probes slow a server down. So an I/O counter is preferred to it,
	// unless its variance is this many times the clock's.
	counterPreference = 4
	// minCalls is the fewest reads and writes from which a ratio is taken.
	minCalls = 60
	// Requests of different sizes can shift the counters' proportions by up to this factor.
	maxDisproportion = 3

	// The standard error of the model itself, as a fraction of the unseen requests: with many
	// windows, with few, and with few and no I/O counter. It is not zero because a server batches
	// its reads and writes a little differently under probes.
	modelError, fewWindowsError, blindError = 0.04, 0.15, 0.5
)

// windowCount is a window, and how many requests began in it.
type windowCount struct {
	activity  activity
	standsFor float64
	requests  float64
}

// calibration scales the weights of some windows to the gaps of their period.
type calibration struct {
	counter int
	factor  float64 // multiplies each window's standsFor
	// relativeError is the model's standard error, as a part of the unseen requests.
	relativeError float64
}

// activityInGaps sums the counters over the gaps among some stretches. If in a gap they rose far
// faster than in any window, and in other proportions, then the process had other work too, such as
// copying a file. Such a gap is capped at the rates of the stretches on either side.
func activityInGaps(stretches []stretch) (sum activity) {
	var usual, fastest activity
	for _, s := range stretches {
		if s.standsFor > 0 {
			usual = usual.plus(1, s.activity)
			for counter, rise := range s.activity {
				fastest[counter] = max(fastest[counter], rise/s.activity[elapsed])
			}
		}
	}
	for i, s := range stretches {
		if s.coverage != gap {
			continue
		}
		if usual.hasEnoughCalls() && s.activity.outruns(fastest) && !s.activity.resembles(usual) {
			around := ratesAround(stretches, i)
			for counter := elapsed + 1; counter < numCounters; counter++ {
				s.activity[counter] = min(s.activity[counter], around[counter]*s.activity[elapsed])
			}
		}
		sum = sum.plus(1, s.activity)
	}
	return sum
}

func (a activity) hasEnoughCalls() bool { return a[readCalls]+a[writeCalls] >= minCalls }

// outruns reports whether some counter rose far faster than at the given rates.
func (a activity) outruns(rates activity) bool {
	for counter, rate := range rates {
		if a[counter] > maxDisproportion*rate*a[elapsed] {
			return true
		}
	}
	return false
}

// resembles reports whether the counters of input and output are in about the same proportions.
func (a activity) resembles(usual activity) bool {
	least, most := math.Inf(1), 0.0
	for counter := elapsed + 1; counter < numCounters; counter++ {
		if usual[counter] > 0 {
			least, most = min(least, a[counter]/usual[counter]), max(most, a[counter]/usual[counter])
		}
	}
	return most <= maxDisproportion*least
}

// ratesAround returns the counters' mean rise per nanosecond in the nearest observed stretch on each
// side of a gap.
func ratesAround(stretches []stretch, at int) (rates activity) {
	var nearest []activity
	for _, step := range []int{-1, 1} {
		for i := at; 0 <= i && i < len(stretches); i += step {
			if stretches[i].coverage != gap {
				nearest = append(nearest, stretches[i].activity)
				break
			}
		}
	}
	for _, a := range nearest {
		rates = rates.plus(1/a[elapsed]/float64(len(nearest)), a)
	}
	return rates
}

// calibrate chooses the counter that best explains the requests of some windows, which
// stand for gaps with the given activity.
func calibrate(windows []windowCount, gaps activity) calibration {
	var predicted activity
	for _, w := range windows {
		predicted = predicted.plus(w.standsFor, w.activity)
	}
	var fits []calibration
	for counter, amount := range predicted {
		if amount > 0 {
			fits = append(fits, calibration{counter, gaps[counter] / amount, modelError})
		}
	}
	switch {
	case len(fits) == 0:
		return calibration{}
	case len(windows) < minWindows:
		return medianFit(fits)
	}

	best, least := fits[0], counterPreference*fits[0].variance(windows)
	for _, c := range fits[1:] {
		if v := c.variance(windows) / max(c.factor*c.factor, 1e-9) * fits[0].factor * fits[0].factor; v <= least {
			best, least = c, v
		}
	}
	if best.counter == elapsed {
		best.relativeError = fewWindowsError
	}
	return best
}

// medianFit returns the median of the I/O counters' fits, with their spread as its error. The first
// of fits is the clock's.
func medianFit(fits []calibration) calibration {
	if len(fits) == 1 {
		return calibration{elapsed, fits[0].factor, blindError}
	}
	counters := fits[1:]
	slices.SortFunc(counters, func(a, b calibration) int { return int(math.Copysign(1, a.factor-b.factor)) })
	middle := counters[(len(counters)-1)/2]
	middle.relativeError = fewWindowsError
	if middle.factor > 0 {
		spread := (counters[len(counters)-1].factor - counters[0].factor) / 2 / middle.factor
		middle.relativeError = math.Hypot(fewWindowsError, min(spread, 1))
	}
	return middle
}

// variance returns the variance of the estimate of the unseen requests, from how far each window
// departs from the overall ratio of requests to the counter. It compares each window with the next,
// because with one window in every slot of time, slow changes in load cause no error.
func (c calibration) variance(windows []windowCount) float64 {
	var requests, amount float64
	for _, w := range windows {
		requests, amount = requests+w.standsFor*w.requests, amount+w.standsFor*w.activity[c.counter]
	}
	if len(windows) < 2 || amount <= 0 {
		return 0
	}
	var squares, previous float64
	for i, w := range windows {
		residual := c.factor * w.standsFor * (w.requests - requests/amount*w.activity[c.counter])
		if i > 0 {
			squares += (residual - previous) * (residual - previous)
		}
		previous = residual
	}
	n := float64(len(windows))
	return squares / 2 * n / (n - 1)
}
