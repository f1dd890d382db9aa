package search

import (
	"math"
	"slices"
)

// quoteDamping is how far a sure quotation mutes the query's single words,
// which then come from values and wrapping as much as from the message.
const quoteDamping = 0.6

// blockSize is how many entries are passed over, or cleared, at a time.
const blockSize = 64

// A tally is the working memory of one search. It is clear between searches.
type tally struct {
	// By entry. They are apart so that words, which every posting adds to, fits
	// in the processor's cache.
	words  []conceptSum
	names  []conceptSum // the rarity of the name's terms that were matched
	quotes []bestQuote
	shown  []bool

	touched  []bool  // by block of entries: whether any of them has words
	quoted   []int32 // the entries with a quote
	messages []messageTally

	// Room for the lists of one step, which is not cleared.
	numbers []int32 // for every entry or every message, and one more
	scores  []scored
}

// A conceptSum adds up the best value of each concept. Concepts come one after another.
type conceptSum struct {
	total   float32
	concept uint32 // the last that matched, from 1
	best    uint32 // the bits of its value
}

// add takes a value that is not negative. The bits of such values are in the
// same order as they are, and integers can be chosen between without the
// branches that no processor could predict here.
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

type messageTally struct {
	terms    int32
	evidence float32
}

func (x *Index) takeTally() *tally {
	if t, ok := x.tallies.Get().(*tally); ok {
		return t
	}
	n := x.size()
	return &tally{
		words: make([]conceptSum, n), names: make([]conceptSum, n), quotes: make([]bestQuote, n), shown: make([]bool, n),
		touched: make([]bool, (n+blockSize-1)/blockSize), messages: make([]messageTally, len(x.termCounts)),
		numbers: make([]int32, max(n, len(x.termCounts))+1),
	}
}

func (x *Index) returnTally(t *tally) {
	for from, to := range t.blocks {
		clear(t.words[from:to])
		clear(t.names[from:to])
	}
	clear(t.touched)
	for _, i := range t.quoted {
		t.quotes[i] = bestQuote{}
	}
	t.quoted = t.quoted[:0]
	x.tallies.Put(t)
}

// blocks yields the bounds of each block of entries that has been touched.
func (t *tally) blocks(yield func(from, to int) bool) {
	for i, touched := range t.touched {
		if touched && !yield(i*blockSize, min((i+1)*blockSize, len(t.words))) {
			return
		}
	}
}

// addConcepts credits each entry with its best match of each concept.
func (x *Index) addConcepts(t *tally, q *query) {
	for n, c := range q.concepts {
		for _, s := range c.terms {
			list := x.postingsOf(s)
			t.addWords(list, uint32(n+1), float32(c.weight*s.share), &q.impacts)
			t.addNames(list.through(nameField), uint32(n+1), float32(s.rarity*s.share))
		}
	}
}

func (t *tally) addWords(list postingList, concept uint32, weight float32, impacts *[256]float32) {
	words, touched := t.words, t.touched
	for i, p := range list.all {
		if int(i) < len(words) {
			words[i].add(concept, weight*impacts[p])
			touched[uint32(i)/blockSize] = true
		}
	}
}

func (t *tally) addNames(list postingList, concept uint32, weight float32) {
	for i := range list.all {
		if int(i) < len(t.names) {
			t.names[i].add(concept, weight)
		}
	}
}

// addQuotes credits each entry with the best message of its own that is quoted,
// and sets what the query's words count for beside that.
func (x *Index) addQuotes(t *tally, j *judge) {
	surest := 0.0
	for _, quote := range x.quotes(j.q, t) {
		writers := slices.Collect(gaps(x.writers.at(quote.message), x.size()))
		// A message that many functions write points less to each.
		strength := quote.strength / (1 + 0.1*math.Log(float64(len(writers))))
		for _, i := range writers {
			if float32(strength) > t.quotes[i].strength {
				if t.quotes[i].strength == 0 {
					t.quoted = append(t.quoted, int32(i))
				}
				t.quotes[i] = bestQuote{float32(strength), int32(quote.message)}
			}
			surest = max(surest, strength*j.standing(x.entry(i)))
		}
	}
	j.q.wordShare = 1 - quoteDamping*j.q.prose*surest*surest
}
