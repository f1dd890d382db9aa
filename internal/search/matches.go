package search

import (
	"math"
	"slices"
)

// A match is the three things that add up to a score, before any factor.
type match struct{ words, name, quote float64 }

// evidence is what decides whether a match is weak.
func (m match) evidence() float64 { return m.words + m.quote }

func (m match) sum() float64 { return m.words + m.name + m.quote }

func (acc *accumulator) match(i int32, e entry, q *query) match {
	quote := float64(acc.quotes[i].strength)
	if acc.words[i].total == 0 {
		return match{quote: quote}
	}
	words := float64(acc.words[i].total) / q.full
	covered := min(float64(acc.names[i].total)*rarityScale/float64(max(e.nameRarity, 1)), 1)
	name := q.blend(nameShare) * covered * covered * min(words/nameNeeds, 1)
	// x/sqrt(1+x*x) is nearly straight for weak matches, and stays below 1.
	x := steepness * (words + name)
	scale := q.wordShare * steepness / math.Sqrt(1+x*x)
	m := match{words: words * scale, name: name * scale}
	m.quote = quote * (1 - m.words - m.name)
	return m
}

// wordsFor is the inverse of match: it returns the least sum over the concepts for which
// match.words can reach a value.
func (q *query) wordsFor(value float64) float32 {
	const nearlyOne = 0.99 // the inverse is infinite at 1
	y := min(value/q.wordShare, nearlyOne)
	return float32(y / math.Sqrt(1-y*y) / steepness * q.full)
}

// floor returns the least evidence that is not weak. Only the best match is lowered for
// its kind of code, so a dependency that matches well is still listed.
func (x *Index) floor(acc *accumulator, kinds *classifier) (floor float64) {
	var enough float32 // the words that it takes to raise the floor
	share := kinds.q.blend(weakCutoff)
	consider := func(i int32) {
		e := x.entry(int(i))
		if raised := share * acc.match(i, e, kinds.q).evidence() * kinds.kindFactor(e); raised > floor {
			floor, enough = raised, kinds.q.wordsFor(raised/share)
		}
	}
	for _, i := range acc.quoted {
		consider(i)
	}
	for from, to := range acc.blocks {
		for i, words := range acc.words[from:to] {
			if words.total > enough {
				consider(int32(from + i))
			}
		}
	}
	return floor
}

// matches scores the entries in an accumulator, and drops the weak ones. The result
// lasts as long as the accumulator.
func (x *Index) matches(acc *accumulator, kinds *classifier) []scored {
	floor := x.floor(acc, kinds)
	contenders := acc.contenders(kinds.q.wordsFor(floor))
	acc.scores = slices.Grow(acc.scores[:0], len(contenders))
	matches, n := acc.scores[:len(contenders)], 0
	// Neighbours are mostly of one package and class, and so have one factor.
	var previous entry
	var factor float64
	for k, i := range contenders {
		e := x.entry(int(i))
		if k == 0 || e.pkg != previous.pkg || e.class != previous.class {
			previous, factor = e, kinds.kindFactor(e)
		}
		m := acc.match(i, e, kinds.q)
		matches[n] = scored{i, m.sum() * factor * kinds.q.sizeFactor(e)}
		n += oneIf(m.evidence() >= floor)
	}
	return matches[:n]
}

// contenders returns the entries that have enough words, or a quote. The result
// lasts until the accumulator's numbers are used again.
func (acc *accumulator) contenders(enough float32) []int32 {
	enough = max(enough, math.SmallestNonzeroFloat32)
	found := acc.numbers[:0]
	for from, to := range acc.blocks {
		found = appendAtLeast(found, acc.words[from:to], int32(from), enough)
	}
	for _, i := range acc.quoted {
		if acc.words[i].total < enough {
			found = append(found, i)
		}
	}
	return found
}

// appendAtLeast appends the numbers of the sums that reach least, counting from
// first. It writes each number and then keeps it or not, which takes no branch,
// so numbers must have room for them all.
func appendAtLeast(numbers []int32, sums []conceptSum, first int32, least float32) []int32 {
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
