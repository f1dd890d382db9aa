package routing

import (
	"strings"
	"unicode/utf8"

	"github.com/probe/probe/internal/dwarf"
)

// maxText bounds a pattern, in bytes.
const maxText = 1024

// text returns a string, with Unknown for each part that is not known.
func (m *interpreter) text(data, length value) string {
	length = m.force(length)
	if length == number(0) {
		return ""
	}
	data = m.force(data)
	if data.onHeap() && data.n == 0 && data.base.text != "" && length == lengthOf(data) {
		return data.base.text
	}
	if data.base == image && length.base == integers && length.n > 0 && length.n <= maxText {
		if b := m.bin.Bytes(dwarf.Addr(data.n), int(length.n)); b != nil && utf8.Valid(b) {
			return string(b)
		}
	}
	return Unknown
}

// lengthOf returns the length of a string that was put together. If parts of it
// are missing, that is a value that equals no other.
func lengthOf(data value) value {
	if strings.Contains(data.base.text, Unknown) {
		return data.plus(-1)
	}
	return number(int64(len(data.base.text)))
}

// newText returns the two words of a string.
func newText(text string) (data, length value) {
	if len(text) > maxText {
		text = Unknown
	}
	data = value{base: &object{text: text}}
	return data, lengthOf(data)
}

// texts returns the elements of a []string, or one Unknown.
func (m *interpreter) texts(s *state, data, length value) []string {
	length = m.force(length)
	if length.base != integers || length.n > maxSlice {
		return []string{Unknown}
	}
	data = m.force(data)
	var all []string
	for i := range length.n {
		all = append(all, m.textAt(s, data.plus(2*word*i)))
	}
	return all
}

func (m *interpreter) textAt(s *state, at value) string {
	return m.text(m.load(s, at), m.load(s, at.plus(word)))
}
