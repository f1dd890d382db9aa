package dataflow

import (
	"reflect"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/probe/probe/internal/disasm"
	"github.com/probe/probe/internal/dwarf"
)

// The bounds of a literal, in bytes. One character tells a reader nothing.
const (
	minLiteral = 2
	MaxLiteral = 240
)

// text returns the string constant at an address, or "" if it does not read as text.
func (p *Program) text(a dwarf.Addr, length int64) string {
	const maxLength = 1 << 24
	if length < minLiteral || length > maxLength || p.layout.Text.Contains(a) || p.isVariable(a) {
		return ""
	}
	return Text(p.bin.Bytes(a, int(length)))
}

// Text returns data as a literal, or "" if it is too short or does not read as text.
func Text(data []byte) string {
	if len(data) < minLiteral {
		return ""
	}
	end := 0
	for end < len(data) {
		c, size := rune(data[end]), 1
		if c >= utf8.RuneSelf {
			c, size = utf8.DecodeRune(data[end:])
			if size == 1 || !unicode.IsGraphic(c) {
				return ""
			}
		} else if c < ' ' && c != '\n' && c != '\t' && c != '\r' && c != '\x1b' {
			return ""
		}
		if end+size > MaxLiteral {
			break
		}
		end += size
	}
	return string(data[:end])
}

// noteString records the string that an addressTerm points at. Only the first length
// counts: any later number only happens to be beside the address.
func (r *funcScan) noteString(pointer term, length int64) {
	// The instruction that takes the address can belong to the caller of an inlined
	// function, so a call that follows it closely is a better guide to whose literal it is.
	const near = 3
	t := &r.terms[pointer]
	instruction := int(t.b)
	if instruction < r.index && r.index <= instruction+near && r.body.Insts[r.index].Op == disasm.Call {
		instruction = r.index
	}
	if t.a == 0 && r.note(r.text(dwarf.Addr(t.n), length), instruction) {
		t.a = pointer
	}
}

// noteHeader records the string whose pointer and length the file has at an address.
func (r *funcScan) noteHeader(header dwarf.Addr, instruction int) {
	r.note(r.text(r.word(header), int64(r.word(header+8))), instruction)
}

func (r *funcScan) note(text string, instruction int) bool {
	if text != "" {
		r.found.Literals = append(r.found.Literals, Literal{r.body.Insts[instruction].Addr, text})
	}
	return text != ""
}

// A comparedString is a short string that the code compares piece by piece with numbers,
// as it does for == and switch. The string itself is nowhere in the file.
type comparedString struct {
	text        []byte
	base        term
	instruction int
}

// addComparedBytes adds some bytes that the code compares with the memory at a place.
func (r *funcScan) addComparedBytes(at place, piece []byte) {
	s := &r.comparedString
	if at.offset == 0 {
		r.endComparedString()
		s.base, s.instruction = at.base, r.index
	}
	// A later piece can overlap the one before it.
	if at.indexed || at.base != s.base || at.offset < 0 || at.offset > int64(len(s.text)) || at.offset+int64(len(piece)) <= int64(len(s.text)) {
		return
	}
	s.text = append(s.text[:at.offset], piece...)
}

func (r *funcScan) endComparedString() {
	const shortest = 3 // two bytes are as likely a number
	text := r.comparedString.text
	r.comparedString.text = text[:0]
	for _, c := range text {
		if c < ' ' || c > '~' {
			return
		}
	}
	if len(text) >= shortest {
		r.note(string(text), r.comparedString.instruction)
	}
}

// noteErrorVariable records the message of an error that a package's initialiser
// stores. It is the last literal before the store of the error's first word.
func (r *funcScan) noteErrorVariable(variable dwarf.Addr, value term) {
	if !r.isInit || len(r.found.Literals) == 0 {
		return
	}
	t := r.terms[value]
	for t.kind == eitherTerm {
		t = r.terms[t.a]
	}
	isError := t.kind == addressTerm && r.isPlainError(dwarf.Addr(t.n))
	if t.kind == resultTerm && t.n == 0 && int(t.b) <= len(r.funcs) {
		name := r.funcs[t.b-1].Name
		isError = strings.HasSuffix(name, "errors.New") || strings.HasSuffix(name, ".Errorf") || name == "fmt.errorf"
	}
	if isError {
		r.messages[variable] = r.found.Literals[len(r.found.Literals)-1].Text
	}
}

// isPlainError reports whether an itab is that of the errors that errors.New makes.
func (p *Program) isPlainError(a dwarf.Addr) bool {
	itab, ok := p.dispatch.itabs[a]
	return ok && p.bin.KindAt(itab.Type) == reflect.Pointer && p.types.describe(itab.Type).name == "*errors.errorString"
}

// Message returns the text of the package-level error of which a Read took a word,
// or "". It is complete once every function has been scanned.
func (p *Program) Message(word dwarf.Addr) string {
	// Every use of an error reads its second word, and most read the first too.
	variable := word - 8
	if p.isPlainError(p.word(variable)) {
		header := p.word(word)
		if text := p.text(p.word(header), int64(p.word(header+8))); text != "" {
			return text
		}
	}
	return p.messages[variable]
}
