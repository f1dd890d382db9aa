package disasm

import (
	"cmp"
	"slices"

	"github.com/probe/probe/internal/dwarf"
)

// Body is the decoded code of one function. Its methods name an instruction by its
// index in Insts.
type Body struct {
	Arch  *Arch
	Entry dwarf.Addr
	Code  []byte
	Insts []Inst
}

// Read decodes a function. After an error, the Body has the instructions that come
// before the bytes that do not decode.
func Read(bin *dwarf.Binary, f *dwarf.Func) (*Body, error) {
	b := new(Body)
	return b, b.Decode(bin.Arch, bin.Code(f), f.Entry)
}

// Decode is Read for any code. It reuses the memory of b.
func (b *Body) Decode(arch string, code []byte, entry dwarf.Addr) (err error) {
	b.Arch, b.Entry, b.Code = ArchOf(arch), entry, code
	b.Insts, err = DecodeFor(arch, b.Insts[:0], code, entry)
	return err
}

// Contains reports whether an address is within the code.
func (b *Body) Contains(addr dwarf.Addr) bool { return addr-b.Entry < dwarf.Addr(len(b.Code)) }

// Index finds the instruction that starts at an address.
func (b *Body) Index(addr dwarf.Addr) (int, bool) {
	return slices.BinarySearchFunc(b.Insts, addr, func(in Inst, a dwarf.Addr) int { return cmp.Compare(in.Addr, a) })
}

// Operations is Arch.Operations for the i'th instruction.
func (b *Body) Operations(buf []Operation, i int) []Operation {
	in := &b.Insts[i]
	return b.Arch.Operations(buf, in, b.Code[in.Addr-b.Entry:])
}

// A Block is a basic block: instructions that are entered only at the first, and left
// only at the last. A call does not end one.
type Block struct {
	Start, End int  // as in Insts[Start:End]
	Target     int  // the block that the last instruction may jump to, or NoBlock
	IsTarget   bool // of some block
}

// NoBlock is the Target of a block that has no direct jump within the function.
const NoBlock = -1

// A Blocks divides functions into blocks. It keeps its memory from one to the next.
type Blocks struct {
	All []Block // in the order of the code

	// at has an element for each byte of code. Where a block starts, it is 1 + that
	// block's index.
	at []int32
}

// Split sets All to the blocks of a function.
func (s *Blocks) Split(b *Body) {
	const starts = -1 // in s.at, until the blocks are numbered
	s.All, s.at = s.All[:0], append(s.at[:0], make([]int32, len(b.Code)+1)...)
	jumpsWithin := func(in *Inst) bool { return (in.Op == Jump || in.Op == Branch) && b.Contains(in.Target) }
	for i := range b.Insts {
		if in := &b.Insts[i]; in.Op == Branch || in.Stops() {
			s.at[in.End()-b.Entry] = starts
			if jumpsWithin(in) {
				s.at[in.Target-b.Entry] = starts
			}
		}
	}
	for start, end := 0, 1; end <= len(b.Insts); end++ {
		if end == len(b.Insts) || s.at[b.Insts[end].Addr-b.Entry] == starts {
			s.All = append(s.All, Block{Start: start, End: end, Target: NoBlock})
			s.at[b.Insts[start].Addr-b.Entry], start = int32(len(s.All)), end
		}
	}
	for i := range s.All {
		// A jump into the middle of an instruction leads to no block.
		if last := &b.Insts[s.All[i].End-1]; jumpsWithin(last) && s.at[last.Target-b.Entry] > 0 {
			target := int(s.at[last.Target-b.Entry] - 1)
			s.All[i].Target, s.All[target].IsTarget = target, true
		}
	}
}
