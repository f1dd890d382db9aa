package process

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

const page = 4096

// holed returns random bytes in this process, of which every fifth page cannot
// be read.
func holed(t *testing.T, pages int) (memory []byte, base Addr, readable func(offset, n int) bool) {
	memory, err := unix.Mmap(-1, 0, pages*page, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = unix.Munmap(memory) })
	_, _ = rand.NewChaCha8([32]byte{}).Read(memory)
	for i := 2; i < pages; i += 5 {
		if err := unix.Mprotect(memory[i*page:][:page], unix.PROT_NONE); err != nil {
			t.Fatal(err)
		}
	}
	return memory, Addr(uintptr(unsafe.Pointer(&memory[0]))), func(offset, n int) bool {
		for i := offset / page; i <= (offset+n-1)/page; i++ {
			if i%5 == 2 {
				return false
			}
		}
		return true
	}
}

func TestBatchReadsExactlyWhatIsMapped(t *testing.T) {
	const pages, longest = 200, 6000
	memory, base, readable := holed(t, pages)
	p, random := open(t, os.Getpid()), rand.New(rand.NewPCG(1, 2))
	var batch Batch
	for name, next := range map[string]func(end int) (offset, n int){
		"scattered": func(int) (int, int) { return random.IntN(len(memory) - longest), 1 + random.IntN(longest) },
		"merged": func(end int) (int, int) {
			return (end + random.IntN(3*maxGap/2)) % (len(memory) - longest), random.IntN(4) * random.IntN(200)
		},
		"no holes": func(int) (int, int) { return random.IntN(pages/5) * 5 * page, 8 },
	} {
		for _, count := range []int{0, 1, maxRanges, maxRanges + 1, 3 * maxRanges} {
			batch.Reset()
			var asked [][2]int
			for end := 0; len(asked) < count; {
				offset, n := next(end)
				batch.Add(base+Addr(offset), n)
				asked, end = append(asked, [2]int{offset, n}), offset+n
			}
			if err := errors.Join(batch.Read(p), batch.Read(p)); err != nil {
				t.Fatal(err)
			}
			for i, a := range asked {
				offset, n := a[0], a[1]
				direct := make([]byte, n)
				err := p.Read(base+Addr(offset), direct)
				if got := batch.Bytes(i); n > 0 && !readable(offset, n) {
					if got != nil || !errors.Is(err, ErrUnmapped) {
						t.Fatalf("%s: %d bytes at %#x were read from a hole (%v)", name, n, offset, err)
					}
				} else if want := memory[offset:][:n]; !bytes.Equal(got, want) || !bytes.Equal(direct, want) {
					t.Fatalf("%s: read %d of %d gives %d bytes for the %d at %#x, or wrong ones (%v)", name, i, count, len(got), n, offset, err)
				}
			}
		}
	}
}

func TestBatchSurvivesWildAddresses(t *testing.T) {
	memory, base, _ := holed(t, 1)
	var batch Batch
	for _, addr := range []Addr{0, 1 << 63, 1<<64 - 8, 16, base} {
		batch.Add(addr, 16)
	}
	if err := batch.Read(open(t, os.Getpid())); err != nil {
		t.Fatal(err)
	}
	for i := range 4 {
		if batch.Bytes(i) != nil {
			t.Errorf("wild address %d was read", i)
		}
	}
	if !bytes.Equal(batch.Bytes(4), memory[:16]) {
		t.Error("the address after them was not read")
	}
}
