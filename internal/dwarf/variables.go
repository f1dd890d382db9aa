package dwarf

import "debug/elf"

// VariableNames returns the names that the symbol table gives to variables of a
// size, by address. It is empty for a stripped file.
func (b *Binary) VariableNames(size uint64, wanted func(Addr) bool) map[Addr]string {
	names := map[Addr]string{}
	for s := range b.symbols() {
		if s.kind == elf.STT_OBJECT && uint64(s.End-s.Start) == size && wanted(s.Start) {
			names[s.Start] = string(cString(s.names, s.name, maxPathSize))
		}
	}
	return names
}
