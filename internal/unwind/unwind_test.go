package unwind

import (
	"encoding/binary"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"testing"

	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/process"
)

const base = 0xc000100000

func imageOf(t testing.TB, pid int) *process.Image {
	p, err := process.Open(pid)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Close)
	image, err := p.Image()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { image.Close() })
	return image
}

// spot is an address in a function, and the size of the frame there.
type spot struct {
	pc   process.Addr
	size int
}

// inside returns a place where a function's frame is largest.
func inside(image *process.Image, name string) spot {
	f := image.Lookup(name)[0]
	best := spot{pc: image.Loaded(f.Entry + 1)}
	for pc := f.Entry + 1; pc < f.End; pc++ {
		if size, _ := image.SPDelta(f, pc); size > best.size {
			best = spot{image.Loaded(pc + 1), size}
		}
	}
	return best
}

// laidOut returns a stack of frames, innermost first, that ends at goexit.
func laidOut(image *process.Image, spots []spot) (Start, Stack, []process.Addr) {
	stack := Stack{Base: base}
	var pcs []process.Addr
	for i, s := range spots {
		caller := image.Loaded(image.Lookup("runtime.goexit")[0].Entry)
		if i+1 < len(spots) {
			caller = spots[i+1].pc
		}
		stack.Bytes = binary.LittleEndian.AppendUint64(append(stack.Bytes, make([]byte, s.size)...), uint64(caller+1))
		pcs = append(pcs, s.pc)
	}
	return Start{PC: spots[0].pc, SP: base}, stack, pcs
}

func TestSyntheticStacksUnwind(t *testing.T) {
	image := imageOf(t, os.Getpid())
	u := New(image)
	outer, inner := inside(image, "testing.tRunner"), inside(image, "runtime.chanrecv")
	entry := spot{pc: image.Loaded(image.Lookup("runtime.chanrecv")[0].Entry)}
	check := func(name string, start Start, stack Stack, want []process.Addr, wantEnd End) {
		t.Helper()
		if got, end := u.Goroutine(nil, start, stack); !slices.Equal(got, want) || end != wantEnd {
			t.Errorf("%s: %.8x ending in %d, want %.8x ending in %d", name, got, end, want, wantEnd)
		}
	}

	start, stack, pcs := laidOut(image, []spot{inner, inner, outer})
	check("interrupted", start, stack, pcs, Complete)
	check("resumed", Start{PC: start.PC + 1, SP: base, Resumed: true}, stack, pcs, Complete)
	check("short copy", start, Stack{base, stack.Bytes[:len(stack.Bytes)-1]}, pcs, TooDeep)
	check("sp below the copy", Start{PC: start.PC, SP: base - 4096}, stack, pcs[:1], TooDeep)

	start, stack, pcs = laidOut(image, []spot{entry, outer})
	check("before the prologue", start, stack, pcs, Complete)
	start.Resumed = true
	check("not yet started", start, stack, pcs, Complete)

	// A signal makes the interrupted address itself the return address.
	start, stack, pcs = laidOut(image, []spot{inside(image, "runtime.asyncPreempt"), {pc: entry.pc - 1}, outer})
	pcs[1] = entry.pc
	check("preempted at an entry", start, stack, pcs, Complete)

	start, stack, pcs = laidOut(image, []spot{inner, {pc: 0x1000}, outer})
	check("called from C", start, stack, pcs[:1], Foreign)

	start, stack, pcs = laidOut(image, slices.Repeat([]spot{inner}, MaxFrames+1))
	check("too many frames", start, stack, pcs[:MaxFrames], TooDeep)

	start, stack, pcs = laidOut(image, []spot{inner, inside(image, "runtime.systemstack"), outer})
	check("on the way to the system stack", start, stack, pcs, Complete)
	if got, end := u.System(nil, start, stack); !slices.Equal(got, pcs[:2]) || end != Switched {
		t.Errorf("system stack: %x ending in %d", got, end)
	}
}

func TestRandomBytesEndTheWalkAndYieldOnlyCode(t *testing.T) {
	image := imageOf(t, os.Getpid())
	u, funcs, random := New(image), image.Funcs(), rand.New(rand.NewPCG(1, 2))
	word := func() uint64 {
		if random.IntN(50) == 0 {
			return random.Uint64() >> random.IntN(64)
		}
		f := funcs[random.IntN(len(funcs))]
		return uint64(image.Loaded(f.Entry + dwarf.Addr(random.IntN(int(f.End-f.Entry)+1))))
	}
	var bytes []byte
	for range 1 << 14 {
		bytes = binary.LittleEndian.AppendUint64(bytes, word())
	}
	for range 5000 {
		stack := Stack{Base: process.Addr(-random.Uint64N(1 << 18)), Bytes: bytes[:random.IntN(len(bytes))]}
		start := Start{PC: process.Addr(word()), SP: stack.Base + process.Addr(8*random.IntN(1<<13)-64), Resumed: random.IntN(2) == 0}
		pcs, _ := u.walk(nil, start, stack, random.IntN(2) == 0)
		if len(pcs) > MaxFrames || slices.ContainsFunc(pcs, func(pc process.Addr) bool {
			return runtime.FuncForPC(uintptr(pc)) == nil
		}) {
			t.Fatalf("frames = %x", pcs)
		}
	}
}
