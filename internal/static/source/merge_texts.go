package source

import (
	"cmp"
	"path"
	"slices"
	"unicode/utf8"

	"github.com/probe/probe/internal/redact"
	"github.com/probe/probe/internal/static"
)

// maskedText is clipText, and masks credentials. A text near the limit may have been
// clipped already, in the middle of one.
func maskedText(text string, limit int) string {
	if len(text) > limit-utf8.UTFMax {
		return clipText(redact.Start(clipText(text, limit)), limit)
	}
	return redact.Text(text)
}

// addTexts gives functions their doc comments, signatures, literals and last
// lines, and marks those that were generated.
func (m *merger) addTexts(declarations []declaration) {
	position := make(map[int32]int, len(m.Texts))
	for i, t := range m.Texts {
		position[t.Function] = i
	}
	text := func(id int32) *static.Text {
		if _, ok := position[id]; !ok {
			position[id] = len(m.Texts)
			m.Texts = append(m.Texts, static.Text{Function: id})
		}
		return &m.Texts[position[id]]
	}

	generated := map[string]bool{}
	for _, d := range declarations {
		for _, id := range m.named(d.Name) {
			// A function that has only moved since the build is still well described.
			t, f := text(id), &m.Functions[id]
			t.Doc, t.Signature = maskedText(d.Doc, maxDoc), clipText(d.Signature, maxSignature)
			if m.startsAt(*f, sourceFunc{File: d.File, Line: d.Line, EndLine: d.EndLine}) {
				f.EndLine = max(f.EndLine, d.EndLine)
			}
			if d.Generated && path.Base(f.File) == d.File {
				generated[f.File] = true
			}
		}
	}
	for i, f := range m.Functions {
		if generated[f.File] {
			m.Functions[i].Flags |= static.Generated
		}
	}

	for i, f := range m.source.Funcs {
		if m.stale[i] {
			continue
		}
		for _, id := range m.compiledTo[i] {
			m.Functions[id].EndLine = max(m.Functions[id].EndLine, f.EndLine)
			literals := slices.Clone(f.Literals[:min(len(f.Literals), maxSourceLiterals)])
			redact.Constants(literals)
			for _, literal := range literals {
				t := text(id)
				literal = maskedText(literal, maxSourceLiteral)
				if !slices.Contains(t.Literals, literal) {
					t.Literals = append(t.Literals, literal)
				}
			}
		}
	}
	slices.SortFunc(m.Texts, func(a, b static.Text) int { return cmp.Compare(a.Function, b.Function) })
}
