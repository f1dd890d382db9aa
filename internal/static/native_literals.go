package static

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/probe/probe/internal/disasm"
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/static/dataflow"
)

const (
	maxNativeText = 4096 // how far the end of a string is looked for, in bytes
	maxPieces     = 32   // of a Rust format
)

// noteNativeLiteral records the text, if any, that the i'th instruction refers to.
// The instruction takes the address a, if that is not 0.
func (s *scanner) noteNativeLiteral(body *dwarf.Func, i int, a dwarf.Addr) {
	// The functions of C that is linked into a Rust program have plain names.
	isRust := s.native.rustStarts != nil && strings.ContainsAny(body.Name, ":+")
	if isRust {
		a = s.rustReference(i, a)
	}
	if a == 0 {
		return
	}
	note := func(data []byte) {
		// A damaged file can make every instruction refer to a long list.
		if len(s.native.literals) >= len(s.code.Insts)+maxPieces {
			return
		}
		// Every check that can panic refers to the name of its file.
		if text := dataflow.Text(data); text != "" && (!isRust || !bytes.HasSuffix(data, []byte(".rs"))) {
			s.native.literals = append(s.native.literals, dataflow.Literal{PC: s.code.Insts[i].Addr, Text: text})
		}
	}
	if isRust {
		s.rustTexts(a, note)
	} else if data, _, ends := bytes.Cut(s.constantBytes(a), []byte{0}); ends || len(data) == maxNativeText {
		note(data)
	}
}

// constantBytes returns some of the read-only data that starts at an address.
func (s *scanner) constantBytes(a dwarf.Addr) []byte {
	n := min(s.native.segments.rest(a), maxNativeText)
	if n == 0 || s.bin.FuncAt(a) != nil {
		return nil
	}
	return s.bin.Bytes(a, int(n))
}

// hasRust looks for the paths that Rust's core library panics with, which
// stripping leaves.
func (s *scanner) hasRust() bool {
	const mark = "library/core/src/"
	for _, r := range s.native.segments.readOnly {
		for a := r.Start; a < r.End; a += releaseEvery {
			data := s.bin.Bytes(a, int(min(r.End-a, releaseEvery+dwarf.Addr(len(mark)))))
			found := bytes.Contains(data, []byte(mark))
			s.bin.Release()
			if found {
				return true
			} else if data == nil {
				break
			}
		}
	}
	return false
}

// findRustStarts lists the addresses that code or data refers to. Rust's strings lie
// end to end without a terminator, and the length that goes with a pointer is often
// shared between branches or packed with a flag. But the linker keeps only what is
// referred to, so a string ends where the next thing starts.
func (s *scanner) findRustStarts() {
	starts, funcs := []dwarf.Addr{}, s.bin.Funcs()
	for f := range funcs {
		s.decode(&funcs[f])
		for i := range s.code.Insts {
			if in := &s.code.Insts[i]; in.Op == disasm.Other || in.Op == disasm.Lea {
				if a := s.rustReference(i, s.addressTaken(s.operation(i))); a != 0 {
					starts = append(starts, a)
				}
			}
		}
	}
	for _, a := range s.bin.Pointers(s.native.segments.relocated) {
		if s.native.segments.isConstant(a) {
			starts = append(starts, a)
		}
	}
	slices.Sort(starts)
	s.native.rustStarts = slices.Compact(starts)
	s.bin.Release()
}

// rustReference returns the constant that the i'th instruction refers to, or 0.
func (s *scanner) rustReference(i int, taken dwarf.Addr) dwarf.Addr {
	if taken != 0 && s.native.segments.isConstant(taken) {
		return taken
	}
	a := s.code.Insts[i].Ref
	if a == 0 || s.native.segments.rest(a) == 0 {
		return 0
	}
	// A short string is copied by a few loads in a row, of which the lowest counts.
	const near, widest = 6, 32
	for _, other := range s.code.Insts[max(i-near, 0):min(i+near+1, len(s.code.Insts))] {
		if other.Op == disasm.Other && other.Ref < a && a-other.Ref <= widest {
			return 0
		}
	}
	return a
}

// rustTexts yields the string at an address, or the pieces of a format there.
func (s *scanner) rustTexts(a dwarf.Addr, yield func([]byte)) {
	size := dwarf.Addr(maxNativeText)
	if i, _ := slices.BinarySearch(s.native.rustStarts, a+1); i < len(s.native.rustStarts) {
		size = min(size, s.native.rustStarts[i]-a)
	}
	// An array of strings has a pointer and a length for each.
	const pair = 16
	for at := a; at+pair <= a+min(size, maxPieces*pair); at += pair {
		pointer, _ := s.bin.Pointer(at)
		length, _ := s.bin.Pointer(at + 8)
		data := s.constantBytes(pointer)
		if data == nil || length > s.native.segments.rest(pointer) {
			break
		}
		yield(data[:min(len(data), int(length))])
	}
	data := s.constantBytes(a)
	if pieces := templatePieces(data); pieces != nil {
		for _, piece := range pieces {
			yield(piece)
		}
		return
	}
	data, _, _ = bytes.Cut(data[:min(len(data), int(size))], []byte{0})
	yield(data)
}

// templatePieces reads a format as newer compilers encode it (see core::fmt::Arguments),
// and returns nil if data does not start with one. Each piece follows its length, a
// byte from 0xc0 up stands for an argument, and a zero ends it.
func templatePieces(data []byte) (pieces [][]byte) {
	const long, argument = 0x80, 0xc0
	arguments := 0
	for len(data) > 0 && len(pieces) <= maxPieces {
		head, size := int(data[0]), 0
		data = data[1:]
		switch {
		case head == 0 && arguments > 0:
			return pieces
		case head >= argument: // its low bits announce flags, a width, a precision and a position
			arguments++
			data = data[min(len(data), 4*(head&1)+head&2+head>>1&2+head>>2&2):]
			continue
		case head == long && len(data) >= 2:
			size, data = int(binary.LittleEndian.Uint16(data)), data[2:]
		case head < long:
			size = head
		}
		if size == 0 || size >= len(data) || size > 1 && dataflow.Text(data[:size]) == "" || size < long-1 && data[size] != 0 && data[size] < argument {
			return nil
		}
		pieces, data = append(pieces, data[:size]), data[size:]
	}
	return nil
}
