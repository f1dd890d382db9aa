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

// A tally is the working memory of one search. It is clear between searches.
type tally struct {
	entries    []entryTally
	touched    []int32 // the entries that are not clear
	messages   []messageTally
	candidates []candidate // kept for its capacity
}

type entryTally struct {
	words   float32 // the sum over the concepts
	name    float32 // the rarity of the name's terms that were matched
	quote   float32 // the strength of the best message
	message int32
	// The last concept that matched, from 1, and its shares of words and name.
	concept             uint8
	lastWords, lastName float32
}

type messageTally struct {
	terms    int32
	evidence float32
}

func (x *Index) takeTally() *tally {
	if t, ok := x.tallies.Get().(*tally); ok {
		return t
	}
	return &tally{entries: make([]entryTally, x.size()), messages: make([]messageTally, len(x.termCounts))}
}

func (x *Index) returnTally(t *tally) {
	for _, i := range t.touched {
		t.entries[i] = entryTally{}
	}
	t.touched = t.touched[:0]
	x.tallies.Put(t)
}

// postingsOf yields the entries that a stand-in matches, in order.
func (x *Index) postingsOf(s standIn) func(yield func(int, posting) bool) {
	return func(yield func(int, posting) bool) {
		_, b := uvarint(x.postings.at(s.term))
		for n, limit := uint64(0), uint64(x.size()); len(b) >= 2; b = b[1:] {
			gap := uint64(b[0])
			if gap < 0x80 {
				b = b[1:]
			} else if gap, b = uvarint(b); len(b) == 0 {
				return
			}
			if n += gap; n >= limit {
				return
			}
			if p := posting(b[0]); (!s.nameOnly || p.field() <= fileField) && !yield(int(n), p) {
				return
			}
		}
	}
}

// addConcepts credits each entry with its best match of each concept.
func (x *Index) addConcepts(t *tally, q *query) {
	for n, c := range q.concepts {
		number := uint8(n + 1)
		for _, s := range c.terms {
			weight, nameWeight := float32(c.weight*s.share), float32(s.rarity*s.share)
			for i, p := range x.postingsOf(s) {
				e := &t.entries[i]
				if e.concept != number {
					if e.concept == 0 {
						t.touched = append(t.touched, int32(i))
					}
					e.concept, e.lastWords, e.lastName = number, 0, 0
				}
				if value := weight * q.impacts[p]; value > e.lastWords {
					e.words += value - e.lastWords
					e.lastWords = value
				}
				if p.field() == nameField && nameWeight > e.lastName {
					e.name += nameWeight - e.lastName
					e.lastName = nameWeight
				}
			}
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
			e := &t.entries[i]
			if e.concept == 0 {
				e.concept = math.MaxUint8
				t.touched = append(t.touched, int32(i))
			}
			if float32(strength) > e.quote {
				e.quote, e.message = float32(strength), int32(quote.message)
			}
			surest = max(surest, strength*j.standing(x.entry(i)))
		}
	}
	j.q.wordShare = 1 - quoteDamping*j.q.prose*surest*surest
}

// A match is the three things that add up to a score, before any factor.
type match struct{ words, name, quote float64 }

func (m match) sum() float64 { return m.words + m.name + m.quote }

func (t *entryTally) match(e entry, q *query) match {
	if t.words == 0 {
		return match{quote: float64(t.quote)}
	}
	words := float64(t.words) / q.full
	covered := min(float64(t.name)*massScale/float64(max(e.nameMass, 1)), 1)
	name := q.blend(nameShare) * covered * covered * min(2*words, 1)
	// x/sqrt(1+x*x) is nearly straight for weak matches, and stays below 1.
	x := steepness * (words + name)
	scale := q.wordShare * steepness / math.Sqrt(1+x*x)
	m := match{words: words * scale, name: name * scale}
	m.quote = float64(t.quote) * (1 - m.words - m.name)
	return m
}

// wordsFor returns the least sum over the concepts that can give a match this
// much for its words.
func (q *query) wordsFor(value float64) float32 {
	y := min(value/q.wordShare, 0.99)
	return float32(y / math.Sqrt(1-y*y) / steepness * q.full)
}
