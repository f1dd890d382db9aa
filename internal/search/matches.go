package search

import (
	"math"
	"slices"
)

// weakShare cuts off the functions that match less than this share as well as
// the best does. The rest are not lowered for whose code they are, so that a
// dependency that matches well is listed, below the service's own code.
var weakShare = byStyle{0.58, 0.35}

// nameShare is the most that a name adds for having no words but the query's.
var nameShare = byStyle{0.3, 0.1}

// steepness is how fast a score nears 1 as more of a query is matched.
const steepness = 1.4

// A match is the three things that add up to a score, before any factor.
type match struct{ words, name, quote float64 }

// evidence is what decides whether a match is weak.
func (m match) evidence() float64 { return m.words + m.quote }

func (m match) sum() float64 { return m.words + m.name + m.quote }

func (t *tally) match(i int32, e entry, q *query) match {
	quote := float64(t.quotes[i].strength)
	if t.words[i].total == 0 {
		return match{quote: quote}
	}
	words := float64(t.words[i].total) / q.full
	covered := min(float64(t.names[i].total)*massScale/float64(max(e.nameMass, 1)), 1)
	name := q.blend(nameShare) * covered * covered * min(2*words, 1)
	// x/sqrt(1+x*x) is nearly straight for weak matches, and stays below 1.
	x := steepness * (words + name)
	scale := q.wordShare * steepness / math.Sqrt(1+x*x)
	m := match{words: words * scale, name: name * scale}
	m.quote = quote * (1 - m.words - m.name)
	return m
}

// wordsFor returns the least sum over the concepts that can give a match this
// much for its words.
func (q *query) wordsFor(value float64) float32 {
	y := min(value/q.wordShare, 0.99)
	return float32(y / math.Sqrt(1-y*y) / steepness * q.full)
}

// floor returns the least evidence that is not weak.
func (x *Index) floor(t *tally, j *judge) (floor float64) {
	var enough float32 // the words that it takes to raise the floor
	share := j.q.blend(weakShare)
	consider := func(i int32) {
		e := x.entry(int(i))
		if raised := share * t.match(i, e, j.q).evidence() * j.standing(e); raised > floor {
			floor, enough = raised, j.q.wordsFor(raised/share)
		}
	}
	for _, i := range t.quoted {
		consider(i)
	}
	for from, to := range t.blocks {
		for i, words := range t.words[from:to] {
			if words.total > enough {
				consider(int32(from + i))
			}
		}
	}
	return floor
}

// matches scores the entries in a tally, and drops the weak ones. The result
// lasts as long as the tally.
func (x *Index) matches(t *tally, j *judge) []scored {
	floor := x.floor(t, j)
	contenders := t.contenders(j.q.wordsFor(floor))
	t.scores = slices.Grow(t.scores[:0], len(contenders))
	matches, n := t.scores[:len(contenders)], 0
	// Neighbours are mostly of one package and class, and so of one standing.
	var judged entry
	var standing float64
	for k, i := range contenders {
		e := x.entry(int(i))
		if k == 0 || e.pkg != judged.pkg || e.class != judged.class {
			judged, standing = e, j.standing(e)
		}
		m := t.match(i, e, j.q)
		matches[n] = scored{i, m.sum() * standing * j.q.bulkFactor(e)}
		n += oneIf(m.evidence() >= floor)
	}
	return matches[:n]
}

// contenders returns the entries that have enough words, or a quote. The result
// lasts until the tally's numbers are used again.
func (t *tally) contenders(enough float32) []int32 {
	enough = max(enough, math.SmallestNonzeroFloat32)
	found := t.numbers[:0]
	for from, to := range t.blocks {
		found = appendReaching(found, t.words[from:to], int32(from), enough)
	}
	for _, i := range t.quoted {
		if t.words[i].total < enough {
			found = append(found, i)
		}
	}
	return found
}

// appendReaching appends the numbers of the sums that reach least, counting from
// first. It writes each number and then keeps it or not, which takes no branch,
// so numbers must have room for them all.
func appendReaching(numbers []int32, sums []conceptSum, first int32, least float32) []int32 {
	n := len(numbers)
	numbers = numbers[:n+len(sums)]
	for i := range sums {
		numbers[n] = first + int32(i)
		n += oneIf(sums[i].total >= least)
	}
	return numbers[:n]
}

// oneIf is compiled without a branch.
func oneIf(b bool) int {
	if b {
		return 1
	}
	return 0
}
