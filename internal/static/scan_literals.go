package static

import (
	"cmp"
	"slices"
	"unicode/utf8"

	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/redact"
	"github.com/probe/probe/internal/static/dataflow"
)

// maxLiterals is how many literals a function keeps.
const maxLiterals = 128

// literalDepth is how many inlined calls a literal is followed out of.
const literalDepth = 4

// A literalUse is a literal in one place. The compiler loads a constant where it is
// used, so the argument of an inlined call, such as errors.New, seems to belong to
// the callee. It is given to the callee only if most inlined copies of that have it.
type literalUse struct {
	text int32 // index in literalTable.texts
	// owners has the inlined functions around it, innermost first, and last the function
	// that gets it if none of those does. The rest is -1.
	owners [literalDepth + 1]int32
}

// An ownedText is a literal of a function.
type ownedText struct{ function, text int32 }

// A variableRead is a load from a package-level variable, which may be an error.
type variableRead struct {
	function int32
	word     uint32 // its address
}

// A literalTable collects literals until it is known whose they are.
type literalTable struct {
	texts  []string
	ids    map[string]int32
	uses   []literalUse
	copies map[ownedText]int32 // how many inlined copies of a function have a text
	reads  []variableRead
}

func (b *literalTable) intern(text string) int32 {
	id, ok := b.ids[text]
	if !ok {
		id = int32(len(b.texts))
		b.ids[text], b.texts = id, append(b.texts, maskedLiteral(text))
	}
	return id
}

// maskedLiteral returns a literal, which may have been cut, without its credentials.
func maskedLiteral(text string) string {
	if len(text) > dataflow.MaxLiteral-utf8.UTFMax {
		return redact.Start(text)
	}
	return redact.Text(text)
}

// addLiterals records the literals and the variables that a body uses.
func (s *scanner) addLiterals(outer int32, found *dataflow.Findings) {
	table, locator := &s.literals, &s.locator
	var counted map[ownedText]bool // by inlined call
	for _, literal := range found.Literals {
		use := literalUse{text: table.intern(literal.Text), owners: [...]int32{-1, -1, -1, -1, -1}}
		inlined, _ := locator.At(literal.PC)
		depth := 0
		for ; inlined >= 0 && depth < literalDepth; inlined, depth = s.inlined[inlined].Parent, depth+1 {
			use.owners[depth] = s.owners[inlined]
			if counted == nil {
				counted = map[ownedText]bool{}
			}
			if key := (ownedText{int32(inlined), use.text}); !counted[key] {
				counted[key] = true
				table.copies[ownedText{s.owners[inlined], use.text}]++
			}
		}
		use.owners[depth] = s.owner(inlined, outer)
		table.uses = append(table.uses, use)
	}
	for _, read := range found.Reads {
		inlined, _ := locator.At(read.PC)
		table.reads = append(table.reads, variableRead{s.owner(inlined, outer), uint32(read.Word)})
	}
}

// ownedLiterals gives each literal, and the message of each error variable, to a function.
func (s *scanner) ownedLiterals() []ownedText {
	table := &s.literals
	owned := make([]ownedText, 0, len(table.uses))
	for _, use := range table.uses {
		for i, id := range use.owners {
			isLast, own := i == literalDepth || use.owners[i+1] < 0, ownedText{id, use.text}
			if !isLast && 2*table.copies[own] <= s.copies[id] {
				continue
			}
			// One copy cannot show whose a literal is, so its caller has it too.
			owned = append(owned, own)
			if isLast || s.copies[id] > 1 {
				break
			}
		}
	}
	messages := map[uint32]string{}
	for _, read := range table.reads {
		message, ok := messages[read.word]
		if !ok {
			message = s.flow.Message(dwarf.Addr(read.word))
			messages[read.word] = message
		}
		if message != "" {
			owned = append(owned, ownedText{read.function, table.intern(message)})
		}
	}
	return owned
}

// textsOf groups literals by function, in the order of the code. rank gives each
// function's index in Index.Functions.
func (x *Index) textsOf(owned []ownedText, texts []string, rank []int32) []Text {
	for i := range owned {
		owned[i].function = rank[owned[i].function]
	}
	slices.SortStableFunc(owned, func(a, b ownedText) int { return cmp.Compare(a.function, b.function) })
	var all []Text
	lastOwner := make([]int32, len(texts)) // 1 + the last function that had each
	for _, o := range owned {
		if lastOwner[o.text] == o.function+1 || x.Functions[o.function].Flags&Wrapper != 0 {
			continue
		}
		lastOwner[o.text] = o.function + 1
		if len(all) == 0 || all[len(all)-1].Function != o.function {
			all = append(all, Text{Function: o.function})
		}
		t, text := &all[len(all)-1], texts[o.text]
		if len(t.Literals) < maxLiterals {
			t.Literals = append(t.Literals, text)
		}
	}
	for _, t := range all {
		redact.Constants(t.Literals)
	}
	return all
}
