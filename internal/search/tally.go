package search

import (
	"math"
	"slices"
)

// nameShare is the most that a name adds for having no words but the query's.
var nameShare = byStyle{0.3, 0.1}

const (
	// steepness is how fast a score nears 1 as more of a query is matched.
	steepness = 1.4
	// quoteDamping is how far a sure quotation mutes the query's single words,
	// which then come from values and wrapping as much as from the message.
	quoteDamping = 0.6
)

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

	touched  []bool  // by block of entries: whether its words may not be clear
	quoted   []int32 // the entries with a quote
	messages []messageTally

	// These are kept for their capacity.
	numbers []int32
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

// contenders returns the entries that have enough words, or a quote.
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
// first. It writes each number and then keeps it or not, which takes no branch.
func appendReaching(numbers []int32, sums []conceptSum, first int32, least float32) []int32 {
	n := len(numbers)
	numbers = slices.Grow(numbers, len(sums))[:n+len(sums)]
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
