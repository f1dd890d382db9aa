package discovery

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// Failure is a call that returned an error.
type Failure struct {
	Function string
	// Kind tells errors apart: a sentinel's name, or else a type.
	Kind       string
	Start, End int64
}

// Attempt is one request or job, and the calls in it that returned an error.
type Attempt struct {
	Failed   bool
	Failures []Failure
}

// Origin is where the error of most failed attempts arose.
type Origin struct {
	// Chain is the calls that passed the error up, outermost first. The last made it.
	Chain []Failure
	// Votes counts the failed attempts that lead there.
	Votes int
	// InFailed and InOthers count the attempts in which that function returned that
	// kind of error, of Failed and Others.
	InFailed, Failed, InOthers, Others int
}

type errorSite struct{ function, kind string }

// usualSentinels end a loop or a lookup more often than a request.
var usualSentinels = []string{"io.EOF", "sql.ErrNoRows", "fs.ErrNotExist", "oserror.ErrNotExist"}

// FindOrigin follows each failed attempt's last error down through the calls that
// returned one, and reports false if none had any. An error that succeeding
// attempts see about as often is routine, and never an origin.
func FindOrigin(attempts []Attempt) (origin Origin, found bool) {
	inFailed, inOthers := map[errorSite]int{}, map[errorSite]int{}
	for _, a := range attempts {
		total, counts := &origin.Others, inOthers
		if a.Failed {
			total, counts = &origin.Failed, inFailed
		}
		*total++
		seen := map[errorSite]bool{}
		for _, f := range a.Failures {
			if site := (errorSite{f.Function, f.Kind}); !seen[site] {
				seen[site] = true
				counts[site]++
			}
		}
	}
	routine := func(f Failure, above *Failure) bool {
		site := errorSite{f.Function, f.Kind}
		if origin.Others >= minErrors {
			return 2*inOthers[site]*origin.Failed >= inFailed[site]*origin.Others
		}
		// With nothing to compare, go by the sentinel, unless it was passed up.
		usual := slices.ContainsFunc(usualSentinels, func(name string) bool { return strings.HasSuffix(f.Kind, name) })
		return usual && (above == nil || above.Kind != f.Kind)
	}

	votes, chains := map[errorSite]int{}, map[errorSite][]Failure{}
	for _, a := range attempts {
		if !a.Failed {
			continue
		}
		// A call returns after its callees, so going back in time goes down.
		var chain []Failure
		var above *Failure
		for _, f := range slices.SortedFunc(slices.Values(a.Failures), func(a, b Failure) int { return cmp.Compare(b.End, a.End) }) {
			if (above == nil || above.Start <= f.Start) && !routine(f, above) {
				chain, above = append(chain, f), &f
			}
		}
		if above != nil {
			site := errorSite{above.Function, above.Kind}
			votes[site]++
			if len(chain) > len(chains[site]) {
				chains[site] = chain
			}
		}
	}
	if len(votes) == 0 {
		return origin, false
	}
	best := slices.MaxFunc(slices.Collect(maps.Keys(votes)), func(a, b errorSite) int {
		return cmp.Or(cmp.Compare(votes[a], votes[b]), cmp.Compare(b.function, a.function), cmp.Compare(b.kind, a.kind))
	})
	origin.Chain, origin.Votes, origin.InFailed, origin.InOthers = chains[best], votes[best], inFailed[best], inOthers[best]
	return origin, true
}
