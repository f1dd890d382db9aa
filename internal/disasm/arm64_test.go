package disasm

import (
	"encoding/binary"
	"errors"
	"slices"
	"testing"

	"github.com/probe/probe/internal/dwarf"
)

func assembled(words ...uint32) (code []byte) {
	for _, w := range words {
		code = binary.LittleEndian.AppendUint32(code, w)
	}
	return code
}

// pooled loads a constant whose halves read as ret and bl.
var pooled = assembled(
	0x58000040, // ldr x0, .+8
	0x14000003, // b .+12
	0xd65f03c0, 0x94000001,
	0xd65f03c0, // ret
)

// hoisted shares a page between two ways, of which one overwrites it.
var hoisted = assembled(
	0xb0000013, // adrp x19, .+0x1000
	0xb4000080, // cbz x0, .+16
	0xf9400673, // ldr x19, [x19, #8]
	0xf9400660, // ldr x0, [x19, #8]
	0xd65f03c0, // ret
	0x94000100, // bl
	0x91004260, // add x0, x19, #16
)

func TestLiteralPoolsAreNotInstructions(t *testing.T) {
	insts, err := DecodeFor("arm64", nil, pooled, origin)
	var got []Op
	for _, in := range insts {
		got = append(got, in.Op)
	}
	if want := []Op{Other, Jump, Data, Data, Ret}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
}

func TestPagesFollowJumpsAndNotOverwrittenRegisters(t *testing.T) {
	insts, err := DecodeFor("arm64", nil, hoisted, origin)
	var got []dwarf.Addr
	for _, in := range insts {
		got = append(got, in.Ref)
	}
	if want := []dwarf.Addr{0, 0, 0x2008, 0, 0, 0, 0x2010}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %#x, %v; want %#x", got, err, want)
	}
}

func TestMisalignedCodeAndOtherArchitecturesAreRefused(t *testing.T) {
	for _, c := range []struct {
		arch string
		at   dwarf.Addr
	}{{"arm64", origin + 2}, {"riscv64", origin}} {
		if got, err := DecodeFor(c.arch, nil, pooled, c.at); len(got) > 0 || !errors.Is(err, ErrUndecodable) {
			t.Errorf("%+v: got %+v, %v", c, got, err)
		}
	}
}

func FuzzDecodeARM64(f *testing.F) {
	for _, code := range [][]byte{pooled, hoisted, pooled[:11], assembled(0x18ffffe0, 0x18ffffe0, 0x17fffffe), assembled(0x90000010, 0x91000210, 0xd61f0200)} {
		f.Add(code)
	}
	f.Fuzz(func(t *testing.T, code []byte) {
		insts, err := DecodeFor("arm64", nil, code, origin)
		if len(insts) != len(code)/wordSize || (err == nil) != (len(code)%wordSize == 0) {
			t.Fatalf("%d bytes gave %d instructions and error %v", len(code), len(insts), err)
		}
		for i, in := range insts {
			if in.Addr != origin+dwarf.Addr(i*wordSize) || in.Len != wordSize || in.Reg != NoReg && in.Reg > stackOrZero {
				t.Fatalf("word %d is %+v", i, in)
			}
			wantSoundOperations(t, ARM64, &in, code[i*wordSize:])
			w := wordAt(code, i)
			if _, ok := w.constant(); ok && w.rd() != stackOrZero && w.writes() != 1<<w.rd() {
				t.Fatalf("%#x sets a constant, but writes %#x", w, w.writes())
			}
		}
		Trampoline(code, origin)
		// What an earlier use left in dst must not matter.
		if again, _ := DecodeFor("arm64", slices.Repeat([]Inst{{Op: Data}}, len(insts))[:0], code, origin); !slices.Equal(again, insts) {
			t.Fatalf("got %+v, and then %+v", insts, again)
		}
	})
}
