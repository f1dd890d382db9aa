package search

import (
	"math"
	"slices"
)

func (b *builder) writeEntries(sections [][]byte, functions []int32) {
	var files, packages numbering
	blocks := make([][]byte, (len(functions)+placesPerBlock-1)/placesPerBlock)
	entries := make([]byte, 0, len(functions)*entryBytes)
	previous := ""
	for i, function := range functions {
		f := &b.x.Functions[function]
		var nameRarity float64
		for _, o := range b.identifier(b.names[function].Base) {
			if o.share == 1 {
				nameRarity += rarity(b.postings[o.term].len(), len(functions))
			}
		}
		entries = entry{
			pkg:        uint32(packages.of(f.Home())),
			nameRarity: uint8(min(math.Round(nameRarity*rarityScale), 255)),
			logLines:   b.calls.logLines(function),
			class:      classOf(f, b.names[function]),
		}.append(entries, function)
		if i%placesPerBlock == 0 {
			previous = ""
		}
		blocks[i/placesPerBlock] = appendPlace(blocks[i/placesPerBlock], previous, f.Name, files.of(f.File), f.Line, f.Offset)
		previous = f.Name
	}
	sections[entrySection] = entries
	sections[placeSection] = appendTable(nil, blocks)
	sections[fileSection] = appendTable(nil, files.items)
	sections[packageSection] = appendTable(nil, packages.items)
}

func (b *builder) writeTerms(sections [][]byte) {
	var terms []string
	for n, list := range b.postings {
		if list.len() > 0 {
			terms = append(terms, b.terms.items[n])
		}
	}
	slices.Sort(terms)
	postings, mentions := make([][]byte, len(terms)), make([][]byte, len(terms))
	for i, term := range terms {
		n := b.terms.numbers[term]
		postings[i], b.postings[n] = b.postings[n].byField(), nil
		if n < len(b.messages.mentions) {
			mentions[i] = b.messages.mentions[n].bytes
		}
	}
	sections[termSection] = appendTable(nil, terms)
	sections[postingSection] = appendTable(nil, postings)
	sections[mentionSection] = appendTable(nil, mentions)
}

// A numbering numbers strings in the order in which it meets them.
type numbering struct {
	items   []string
	numbers map[string]int
}

func (n *numbering) of(item string) int {
	number, ok := n.numbers[item]
	if !ok {
		if n.numbers == nil {
			n.numbers = map[string]int{}
		}
		number = len(n.items)
		n.numbers[item], n.items = number, append(n.items, item)
	}
	return number
}
