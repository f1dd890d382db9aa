package search

import (
	"math"
	"slices"
)

// blockSize is how many entries are passed over, or cleared, at a time.
const blockSize = 64

// An accumulator is the working memory of one search. It is clear between searches.
type accumulator struct {
	// By entry. They are separate slices so that words, which every posting adds to, fits
	// in the processor's cache.
	words  []conceptSum
	names  []conceptSum // the rarity of the name's terms that were matched
	quotes []bestQuote
	shown  []bool

	touched  []bool  // by block of entries: whether any of them has words
	quoted   []int32 // the entries with a quote
	messages []messageSum

	// Scratch space for the lists of one step. It is not cleared.
	numbers []int32 // for every entry or every message, and one more
	scores  []scored
}

// A conceptSum adds up the best value of each concept. Concepts come one after another.
type conceptSum struct {
	total   float32
	concept uint32 // the last that matched, from 1
	best    uint32 // the bits of its value
}

// add takes a value that is not negative. Such floats sort as their bits do, and the
// maximum of two integers needs no branch, which a processor could not predict here.
func (s *conceptSum) add(concept uint32, value float32) {
	before := s.best
	if s.concept != concept {
		before = 0
	}
	s.concept, s.best = concept, max(before, math.Float32bits(value))
	s.total += math.Float32frombits(s.best) - math.Float32frombits(before)
}

type bestQuote struct {
	strength float32
	message  int32
}

type messageSum struct {
	terms    int32
	evidence float32
}

func (x *Index) takeAccumulator() *accumulator {
	if acc, ok := x.accumulators.Get().(*accumulator); ok {
		return acc
	}
	n := x.size()
	return &accumulator{
		words: make([]conceptSum, n), names: make([]conceptSum, n), quotes: make([]bestQuote, n), shown: make([]bool, n),
		touched: make([]bool, (n+blockSize-1)/blockSize), messages: make([]messageSum, len(x.termCounts)),
		numbers: make([]int32, max(n, len(x.termCounts))+1),
	}
}

func (x *Index) releaseAccumulator(acc *accumulator) {
	for from, to := range acc.blocks {
		clear(acc.words[from:to])
		clear(acc.names[from:to])
	}
	clear(acc.touched)
	for _, i := range acc.quoted {
		acc.quotes[i] = bestQuote{}
	}
	acc.quoted = acc.quoted[:0]
	x.accumulators.Put(acc)
}

// blocks yields the bounds of each block of entries that has been touched.
func (acc *accumulator) blocks(yield func(from, to int) bool) {
	for i, touched := range acc.touched {
		if touched && !yield(i*blockSize, min((i+1)*blockSize, len(acc.words))) {
			return
		}
	}
}

// addConcepts credits each entry with its best match of each concept.
func (x *Index) addConcepts(acc *accumulator, q *query) {
	for n, c := range q.concepts {
		for _, s := range c.terms {
			list := x.postingsOf(s)
			acc.addWords(list, uint32(n+1), float32(c.weight*s.share), &q.impacts)
			acc.addNames(list.through(nameField), uint32(n+1), float32(s.rarity*s.share))
		}
	}
}

func (acc *accumulator) addWords(list postingList, concept uint32, weight float32, impacts *[256]float32) {
	words, touched := acc.words, acc.touched
	for i, p := range list.all {
		if int(i) < len(words) {
			words[i].add(concept, weight*impacts[p])
			touched[uint32(i)/blockSize] = true
		}
	}
}

func (acc *accumulator) addNames(list postingList, concept uint32, weight float32) {
	for i := range list.all {
		if int(i) < len(acc.names) {
			acc.names[i].add(concept, weight)
		}
	}
}

// addQuotes credits each entry with the best message of its own that is quoted,
// and sets what the query's words count for beside that.
func (x *Index) addQuotes(acc *accumulator, kinds *classifier) {
	surest := 0.0
	for _, quote := range x.quotes(kinds.q, acc) {
		writers := slices.Collect(gaps(x.writers.at(quote.message), x.size()))
		// A message that many functions use is weaker evidence for each.
		strength := quote.strength / (1 + sharedQuote*math.Log(float64(len(writers))))
		for _, i := range writers {
			if float32(strength) > acc.quotes[i].strength {
				if acc.quotes[i].strength == 0 {
					acc.quoted = append(acc.quoted, int32(i))
				}
				acc.quotes[i] = bestQuote{float32(strength), int32(quote.message)}
			}
			surest = max(surest, strength*kinds.kindFactor(x.entry(i)))
		}
	}
	kinds.q.wordShare = 1 - quoteDamping*kinds.q.prose*surest*surest
}
