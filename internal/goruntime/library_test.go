package goruntime

import (
	"debug/elf"
	"encoding/binary"
	"slices"
	"testing"

	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/fixture"
)

func TestALibrarysTLSEntryIsOneThatTheLoaderFills(t *testing.T) {
	fixture.Slow(t)
	t.Parallel()
	fixture.Tool(t, arm64Compiler)
	shared := fixture.Mode{Name: "c-shared", Flags: []string{"-buildmode=c-shared"}, Env: fixture.External.Env}
	for _, mode := range []fixture.Mode{shared, forArm64(shared)} {
		path := fixture.Build(t, "hostc/guest", mode)
		f, bin := must(elf.Open(path)), open(t, path)
		defer f.Close()
		filled := uint32(elf.R_X86_64_TPOFF64)
		if bin.Arch == "arm64" {
			filled = uint32(elf.R_AARCH64_TLS_TPREL64)
		}
		var want []dwarf.Addr
		for relocation := range slices.Chunk(must(f.Section(".rela.dyn").Data()), 24) { //nolint:misspell // the ELF name
			if binary.LittleEndian.Uint32(relocation[8:]) == filled {
				want = append(want, dwarf.Addr(binary.LittleEndian.Uint64(relocation)))
			}
		}
		if entry := tlsEntry(bin); !slices.Contains(want, entry) {
			t.Errorf("%s: the entry is at %#x, want one of %#x", bin.Arch, entry, want)
		}
		if err := new(Layout).read(bin, func(*dwarf.Binary) error { return nil }); err != nil {
			t.Errorf("%s: %v", bin.Arch, err)
		}
	}
}
