// Package dwarf reads what an executable says of itself: its functions, lines,
// inlined calls and types, from Go's pclntab, from DWARF and from the symbol
// table. Every byte of the file is untrusted.
package dwarf

// Addr is a virtual address as the linker laid it out. A position-independent
// executable runs at other addresses, which have the type process.Addr.
type Addr uint64

// Offset is a position in the file, which is how uprobes name an instruction.
type Offset uint64
