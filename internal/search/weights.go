package search

// The weights of the ranking, with those of BM25F in fields.go, were tuned together on
// the 60 model-labelled queries of testdata/tuning.tsv, over cmd/compile and Delve. None
// was measured alone. On the 60 of testdata/heldout.tsv they give a hit@10 of 0.88 and a
// mean reciprocal rank of 0.74. Run BenchmarkQuality after changing one.

// A query counts as keywords up to the first length in words, and as a sentence from
// the second. A query of up to shortQuery words is taken to mean each of them.
const keywordsLength, sentenceLength, shortQuery = 3, 7, 5

// A byQueryStyle is a weight with one value for keywords and another for a sentence.
type byQueryStyle struct{ keywords, sentence float64 }

// blend returns a weight's value for a query, which may lie between the two styles.
func (q *query) blend(w byQueryStyle) float64 { return w.keywords + q.prose*(w.sentence-w.keywords) }

// What a word in a program counts for, as a share of a full occurrence. These are
// stored in the index, so a change needs a new magic.
const (
	partShare      = 0.6 // a word within a compound
	directoryShare = 0.4 // an element of an import path before the last
	laterDocShare  = 0.6 // a word of a doc comment after its first sentence
	methodShare    = 0.5 // the HTTP method of a route
)

// Factors on the rarity of a word in a query.
const (
	vagueShare   = 0.5 // a word such as "handle"
	unknownShare = 0.5 // a word that the program lacks
	// A full match has the mainConcepts rarest words, and lesserShare of each other one.
	mainConcepts, lesserShare = 3, 0.3
)

// stopShare is that factor for a stop word, a number or a single letter.
var stopShare = byQueryStyle{0.5, 0.15}

// What an expansion of a word counts for, as a share of the word itself.
const (
	spellingShare   = 0.9  // an abbreviation, or another spelling
	synonymShare    = 0.6  // a word that is close in meaning
	completionShare = 0.65 // "pay" finds "payment"
	clippingShare   = 0.55 // "elimination" finds "elim"
	joinedShare     = 0.9  // "time out" finds "timeout"
	initialsShare   = 0.6  // "time to live" finds "ttl"
	typoShare       = 0.8  // a word that is one edit away
	// doubtfulTypo lowers typoShare for a short word, and again in a long query. Such a
	// word is more likely one that the program lacks.
	doubtfulTypo = 0.6
)

var (
	// contrast is the power to which impacts are raised. Keywords tend to come from a
	// name. In a sentence, how many words match matters more than where they do.
	contrast = byQueryStyle{1.2, 0.45}
	// nameShare is the most that a name adds for having only the query's words.
	nameShare = byQueryStyle{0.3, 0.1}
	// weakCutoff drops the functions that match less than this share as well as the best
	// does. It was also chosen to return exactly the functions in testdata/shop.tsv.
	weakCutoff = byQueryStyle{0.58, 0.35}
	// smallPenalty is what a function of one line loses, because it seldom does the work
	// that is being looked for.
	smallPenalty = byQueryStyle{0.12, 0.38}
)

const (
	// steepness is how fast a score nears 1 as more of a query is matched.
	steepness = 1.4
	// nameNeeds is the share of a query that must match for all of nameShare to count.
	nameNeeds = 0.5
	// exactShare is how much of the way to 1 a score rises when the query is the
	// function's name. It outweighs the factors below.
	exactShare = 0.85

	dependencyFactor = 0.6
	namedFactor      = 0.9 // a dependency whose package the query names
	generatedFactor  = 0.5 // generated code, and mocks
	// maxBoost is the most that measurements add to a score near 0, as a share of it.
	// The labelled queries have no measurements, so it is a judgement.
	maxBoost = 0.4
)

// The evidence that a query quotes a message is the sum of the rarities of the words
// that they share. A quote's strength rises with it, from 0 to 1.
const (
	halfEvidence = 8.0 // gives a strength of one half
	stopEvidence = 1.5 // of a word such as "the"
	// runEvidence is added for each word in a row after the second, because even common
	// words seldom line up by chance.
	runEvidence = 2.0
	// looseEnd is the factor for each end of a message at which the query's sentence
	// runs on, as it would if the words met by chance.
	looseEnd = 0.4
	// allTermsFactor puts a message with all its terms in the query ahead of the others,
	// when the ones to compare word by word are chosen.
	allTermsFactor = 3

	weakestQuote = 0.1 // the strength up to which a quote is ignored
	partialQuote = 0.7 // the factor for a query that has only a stretch of a message
	// outerQuote is the factor for a message that wraps one stronger than likelyQuote.
	// The inner one is nearer the cause.
	outerQuote, likelyQuote = 0.75, 0.5
	// sharedQuote is how fast a message counts for less, with the logarithm of the
	// number of functions that use it.
	sharedQuote = 0.1
	// quoteDamping is how far a sure quote mutes the query's single words, which then
	// come from values and wrapping as much as from the message.
	quoteDamping = 0.6
)
