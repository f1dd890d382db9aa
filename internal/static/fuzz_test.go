package static

import (
	"encoding/binary"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/fixture"
)

// FuzzFromMachineCode indexes programs in which it has overwritten some bytes. Each
// five bytes of damage are a position and a value.
func FuzzFromMachineCode(f *testing.F) {
	const patchSize, maxAllocated = 5, 512 << 20
	programs := [][]byte{
		read(f, buildC(f, "amd64")), read(f, buildC(f, "arm64")), read(f, buildC(f, "amd64", "-fno-pie", "-no-pie", "-s")),
		read(f, fixture.BuildNative(f, "callsrust", "-Cstrip=symbols")),
		read(f, buildOf(f, "indirect", fixture.Stripped)), read(f, buildOf(f, "indirect", forArch("arm64", fixture.Stripped))),
	}
	random := rand.NewChaCha8([32]byte{1})
	for i := range programs {
		for _, patches := range []int{10, 100, 1000} {
			damage := make([]byte, patches*patchSize)
			_, _ = random.Read(damage) // it never fails
			f.Add(uint8(i), damage)
		}
	}
	f.Fuzz(func(t *testing.T, program uint8, damage []byte) {
		data := slices.Clone(programs[int(program)%len(programs)])
		for ; len(damage) >= patchSize; damage = damage[patchSize:] {
			data[int(binary.LittleEndian.Uint32(damage))%len(data)] = damage[patchSize-1]
		}
		bin, err := dwarf.Open(writeTemp(t, data))
		if err != nil {
			return
		}
		defer bin.Close()
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		x, err := FromMachineCode(bin)
		runtime.ReadMemStats(&after)
		if err != nil {
			t.Fatal(err)
		}
		if n := after.TotalAlloc - before.TotalAlloc; n > maxAllocated {
			t.Errorf("allocated %d MiB for a file of %d KiB", n>>20, len(data)>>10)
		}
		wantWellFormed(t, x)
	})
}

func TestACallThroughAHugeOffsetIsNoMethodCall(t *testing.T) {
	t.Parallel()
	path := buildOf(t, "indirect", forArch("amd64", fixture.Stripped))
	bin, data := open(t, path), read(t, path)
	entry, _ := bin.Offset(bin.Lookup("main.main")[0].Entry)
	copy(data[entry:], []byte{
		0x48, 0x81, 0xc3, 0xf8, 0xff, 0xff, 0x7f, // add $0x7ffffff8, %rbx
		0x48, 0x8b, 0x8b, 0xf8, 0xff, 0xff, 0x7f, // mov 0x7ffffff8(%rbx), %rcx
		0xff, 0xd1, // call *%rcx
		0xc3, // ret
	})
	wantWellFormed(t, analyze(t, writeTemp(t, data)))
}

func FuzzRustTemplate(f *testing.F) {
	f.Add([]byte("\x06order \xc0\x05 was \xc3\x20\x00\x00\x48\x08\x00\x01\n\x00"))
	f.Add([]byte("\x80\xff\xff\xcf"))
	f.Fuzz(func(t *testing.T, data []byte) {
		size := 0
		for _, piece := range templatePieces(data) {
			size += 1 + len(piece)
		}
		if size > len(data) {
			t.Errorf("%d bytes hold pieces of %d", len(data), size)
		}
	})
}
