package discovery

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/search"
)

// Candidate is an endpoint that a question may be about.
type Candidate struct {
	Endpoint, Handler string
	// Named means that the question has its path.
	Named bool
	// Trouble is above 0 if it has an anomaly of the kind asked about, and greater
	// the worse that is. Load is the time that its requests took.
	Trouble, Load float64
}

// Subject is what a question is about: an endpoint, or else a function.
type Subject struct {
	Endpoint, Function string
	// Matched is false if the question's words played no part in the choice.
	Matched bool
}

const (
	// fairMatch is the relevance below which an endpoint gives way to a function.
	fairMatch = 0.3
	// nearBest is how well another reading must match, relative to the best, for
	// an anomaly or the measured time to decide between them.
	nearBest = 0.5
	// nearSampled is the same for a function, relative to the best match that was sampled.
	nearSampled = 0.75
)

// The weights of an endpoint's relevance, where all the keywords in its path would give 1.
const (
	namedBonus = 10 // the question has its very path
	// A search hit counts this much if it is the endpoint's handler, or runs only under it.
	handlerHit, calleeHit = 0.7, 0.5
	// A keyword counts this much if only the handler's name has it, or no endpoint does.
	handlerWord, unknownWord = 0.8, 0.25
	// Each word of the path that the question lacks costs sparePenalty, up to maxSpare of them.
	sparePenalty, maxSpare = 0.02, 5
)

// ChooseSubject decides what to follow. hits are the search results for the
// question's keywords.
func ChooseSubject(q Question, candidates []Candidate, hits []search.Hit, p *callgraph.Profile, own Own) Subject {
	busy := WithoutIdle(p, own)
	under := endpointsOver(busy, hits, own)
	// Functions that run outside requests compete with endpoints for the words.
	readings := slices.Clone(candidates)
	for _, hit := range hits {
		if own.Named(hit.Name, hit.File) && under[hit.Name][""] > 0.5 && !slices.ContainsFunc(candidates, func(c Candidate) bool { return c.Handler == hit.Name }) {
			readings = append(readings, Candidate{Handler: hit.Name + " " + path.Base(hit.File)})
		}
	}
	relevance := overlaps(q.Keywords, readings)
	relevance, bestJob := relevance[:len(candidates)], slices.Max(append([]float64{0}, relevance[len(candidates):]...))
	for i, c := range candidates {
		for _, hit := range hits {
			// A handler speaks for its endpoint, and what it alone calls nearly so.
			if score := hit.Score / hits[0].Score; hit.Name == c.Handler {
				relevance[i] = max(relevance[i], handlerHit*score)
			} else {
				relevance[i] = max(relevance[i], calleeHit*score*under[hit.Name][c.Endpoint])
			}
		}
	}
	chosen, best := pickCandidate(candidates, relevance)
	if chosen >= 0 && best >= fairMatch {
		if c := candidates[chosen]; c.Named || c.Trouble > 0 || c.Load > 0 && best >= bestJob {
			return Subject{Endpoint: c.Endpoint, Matched: true}
		}
	}
	if function := busiestHit(busy, hits, own); function != "" {
		return Subject{Function: function, Matched: true}
	}
	if chosen >= 0 && best >= fairMatch {
		return Subject{Endpoint: candidates[chosen].Endpoint, Matched: true}
	}
	if len(candidates) > 0 {
		worst := slices.MaxFunc(candidates, func(a, b Candidate) int {
			return cmp.Or(cmp.Compare(a.Trouble, b.Trouble), cmp.Compare(a.Load, b.Load))
		})
		if worst.Load > 0 || worst.Trouble > 0 {
			return Subject{Endpoint: worst.Endpoint}
		}
	}
	summary := Summarise(p, own)
	switch {
	case len(summary.Stuck) > 0:
		return Subject{Function: summary.Stuck[0].Entry.Function}
	case summary.PutRuntimeLast():
		return Subject{Function: summary.Paths[0].Frame.Function}
	}
	return Subject{}
}

// ChooseCandidate returns the candidate that fits a question best by its words
// alone, or else one in trouble, or else -1.
func ChooseCandidate(q Question, candidates []Candidate) int {
	chosen, best := pickCandidate(candidates, overlaps(q.Keywords, candidates))
	if chosen >= 0 && best == 0 && candidates[chosen].Trouble == 0 {
		return -1
	}
	return chosen
}

// pickCandidate chooses among the candidates that match nearly as well as the best: one with
// an anomaly first, and then one with traffic. It also returns the greatest relevance.
func pickCandidate(candidates []Candidate, relevance []float64) (chosen int, best float64) {
	for i, c := range candidates {
		if c.Named {
			relevance[i] += namedBonus
		}
		best = max(best, relevance[i])
	}
	rank := func(i int) []float64 {
		c := candidates[i]
		return []float64{float64(cmp.Compare(c.Trouble, 0)), float64(cmp.Compare(c.Load, 0)), relevance[i], c.Trouble, c.Load}
	}
	chosen = -1
	for i := range candidates {
		if relevance[i] >= nearBest*best && (chosen < 0 || slices.Compare(rank(i), rank(chosen)) > 0) {
			chosen = i
		}
	}
	return chosen, best
}

// overlaps returns how much of the keywords each endpoint's path and handler have,
// from 0 to 1. A word that many endpoints have counts for less, one that none has
// for little, and an endpoint with words to spare gives way to one without.
func overlaps(keywords []string, candidates []Candidate) []float64 {
	paths, handlers := make([]map[string]bool, len(candidates)), make([]map[string]bool, len(candidates))
	having := map[string]int{}
	for i, c := range candidates {
		paths[i] = stems(c.Endpoint)
		handlers[i] = stems(c.Handler[strings.LastIndexByte(c.Handler, '/')+1:])
		both := maps.Clone(paths[i])
		maps.Copy(both, handlers[i])
		for stem := range both {
			having[stem]++
		}
	}
	found, total := make([]float64, len(candidates)), 0.0
	for _, stem := range slices.Sorted(maps.Keys(stems(strings.Join(keywords, " ")))) {
		weight := unknownWord
		if having[stem] > 0 {
			weight = 0.5 + 0.5/float64(having[stem])
		}
		total += weight
		for i := range candidates {
			if paths[i][stem] {
				found[i] += weight
				delete(paths[i], stem)
			} else if handlers[i][stem] {
				found[i] += handlerWord * weight
			}
		}
	}
	for i := range found {
		found[i] *= (1 - sparePenalty*float64(min(len(paths[i]), maxSpare))) / cmp.Or(total, 1)
	}
	return found
}

// endpointsOver returns, for each hit, each endpoint's part of its time, and under
// "" the part outside requests.
func endpointsOver(p *callgraph.Profile, hits []search.Hit, own Own) map[string]map[string]float64 {
	classes := own.classify(p)
	parts := map[string]map[string]float64{}
	for _, hit := range hits {
		var total float64
		parts[hit.Name] = map[string]float64{}
		for _, s := range p.Focus(func(name string) bool { return name == hit.Name }).Samples {
			if s.Endpoint != "" || classes.Activity(s.Stack, s.State) != callgraph.Request {
				parts[hit.Name][s.Endpoint] += float64(s.Nanos.Total())
				total += float64(s.Nanos.Total())
			}
		}
		for endpoint := range parts[hit.Name] {
			parts[hit.Name][endpoint] /= max(total, 1)
		}
	}
	return parts
}

// busiestHit returns, of the good matches that were sampled, the one with most
// time. That is the outermost, where several lie on one path.
func busiestHit(p *callgraph.Profile, hits []search.Hit, own Own) string {
	times, first := map[string]int64{}, 0.0
	for _, hit := range hits {
		if hit.Score < max(nearBest*hits[0].Score, nearSampled*first) || !own.Named(hit.Name, hit.File) && own.Named(hits[0].Name, hits[0].File) {
			continue
		}
		for _, s := range p.Focus(func(name string) bool { return name == hit.Name }).Samples {
			times[hit.Name] += s.Nanos.Total()
			first = max(first, hit.Score)
		}
	}
	return heaviest(times)
}
