package routing

import "github.com/probe/probe/internal/dwarf"

// A value is one machine word: an offset from a base. The zero value is a word
// of which nothing is known.
type value struct {
	base *object
	n    int64
}

// An object is an allocation, or a symbol: a word whose content is unknown but
// whose identity is, so that what is stored through it can be loaded again.
type object struct {
	allocated bool
	isRouter  bool
	written   []int64 // the offsets that have been stored to
	text      string  // of a string that was put together, with Unknown for missing parts

	// A symbol may remember where it came from, to be worked out on demand.
	loadedFrom value
	call       *skippedCall
	result     int
}

// The bases that are not objects on the heap.
var integers, image, stack = new(object), new(object), new(object)

func number(n int64) value       { return value{integers, n} }
func address(a dwarf.Addr) value { return value{image, int64(a)} }
func symbol() value              { return value{base: new(object)} }
func allocate() value            { return value{base: &object{allocated: true}} }

func (v value) known() bool { return v.base != nil }

func (v value) onHeap() bool {
	return v.known() && v.base != integers && v.base != image && v.base != stack
}

func (v value) plus(n int64) value {
	if v.known() {
		v.n += n
	}
	return v
}

// narrowed returns what is left of v in an operand of a size. Of the values smaller
// than a word only loop counters matter, so flags and bytes are never known.
func narrowed(v value, size int) value {
	switch {
	case size == word:
		return v
	case size == 4 && v.base == integers && v.n >= 0 && v.n < 1<<31:
		return v
	}
	return value{}
}

func sum(a, b value) value {
	switch {
	case b.base == integers:
		return a.plus(b.n)
	case a.base == integers:
		return b.plus(a.n)
	}
	return value{}
}

// shifted returns v<<by, which for a pointer is known only if by is 0.
func shifted(v value, by uint8) value {
	if by == 0 {
		return v
	}
	return product(v, number(1<<by))
}

func product(a, b value) value {
	if a.base != integers || b.base != integers {
		return value{}
	}
	return number(a.n * b.n)
}
