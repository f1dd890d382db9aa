package search

import "math"

// A field is a part of a function in which a word can occur. The better
// evidence comes first.
type field uint8

const (
	nameField field = iota
	routeField
	receiverField
	packageField
	fileField
	docField
	literalField
	calleeField
	signatureField
	fieldCount
)

// fields holds the parameters of BM25F. The usual lengths are fixed, and not a
// program's means, so that a score means the same with and without source.
var fields = [fieldCount]struct {
	label  string
	weight float64
	usual  float64 // length in words
	damp   float64 // BM25's b: how far a longer field counts for less
}{
	nameField:      {"name", 3, 2.5, 0.2},
	routeField:     {"route", 2.5, 4, 0.3},
	receiverField:  {"receiver", 1.2, 2, 0.3},
	packageField:   {"package", 1.2, 2, 0},
	fileField:      {"file", 1.3, 1.5, 0.3},
	docField:       {"doc", 1, 15, 0.35},
	literalField:   {"string", 0.5, 15, 0.5},
	calleeField:    {"calls", 0.3, 15, 0.6},
	signatureField: {"signature", 0.2, 6, 0.5},
}

// saturation is BM25's k1: the weighted count that has half the greatest impact.
const saturation = 1.2

// A posting is the best field in which an entry has a term, and the term's
// impact there over all fields, from 0 to 1.
type posting uint8

const impactLevels = 256 / int(fieldCount)

func newPosting(best field, weightedCount float64) posting {
	level := int(math.Round(weightedCount / (weightedCount + saturation) * float64(impactLevels)))
	return posting(int(best)*impactLevels + min(max(level, 1), impactLevels) - 1)
}

func (p posting) field() field { return min(field(int(p)/impactLevels), fieldCount-1) }

func (p posting) impact() float64 { return float64(int(p)%impactLevels+1) / float64(impactLevels) }

// rarity is BM25's inverse document frequency for a term in count of all entries.
func rarity(count, all int) float64 {
	return math.Log(1 + (float64(max(all-count, 0))+0.5)/(float64(count)+0.5))
}
