package disasm

import (
	"debug/elf"
	"encoding/hex"
	"errors"
	"slices"
	"strings"
	"testing"

	"golang.org/x/arch/x86/x86asm"

	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/fixture"
)

const origin = dwarf.Addr(0x1000)

// known are single instructions at origin. A zero Reg in one that names no
// register stands for NoReg.
var known = []struct {
	name, code string
	want       Inst
}{
	{"call backward", "e8 f0ffffff", Inst{Op: Call, Target: 0xff5}},
	{"padded TLS call", "66 66 48 e8 10000000", Inst{Op: Call, Target: 0x1018}},
	{"call r10", "41 ff d2", Inst{Op: CallIndirect, Reg: 10}},
	{"call through the GOT", "ff 15 10000000", Inst{Op: CallIndirect, Ref: 0x1016}},
	{"notrack jmp rdx", "3e ff e2", Inst{Op: JumpIndirect, Reg: 2}},
	{"jump table", "ff 24 c5 00100000", Inst{Op: JumpIndirect}},
	{"jbe", "76 10", Inst{Op: Branch, Cond: 6, Target: 0x1012}},
	{"jg far", "0f 8f 00010000", Inst{Op: Branch, Cond: 15, Target: 0x1106}},
	{"jrcxz", "e3 02", Inst{Target: 0x1004}},
	{"xbegin", "c7 f8 02000000", Inst{Target: 0x1008}},
	{"rep ret", "f3 c3", Inst{Op: Ret}},
	{"push rbp", "55", Inst{Op: Push, Reg: 5}},
	{"push r15", "41 57", Inst{Op: Push, Reg: 15}},
	{"push bp", "66 55", Inst{}},
	{"pause", "f3 90", Inst{}},
	{"xchg r8", "41 90", Inst{}},
	{"long nop", "66 2e 0f 1f 84 00 00000000", Inst{Op: Nop}},
	{"endbr64", "f3 0f 1e fa", Inst{}},
	{"ud2", "0f 0b", Inst{Op: Trap}},
	{"lea", "48 8d 05 f9ffffff", Inst{Op: Lea, Ref: 0x1000}},
	{"displacement before an immediate", "83 3d 10000000 00", Inst{Ref: 0x1017}},
	{"movabs", "48 b8 0102030405060708", Inst{}},
	{"andn", "c4 e2 78 f2 c3", Inst{}},
	{"EVEX load", "62 f1 fe 48 6f 05 10000000", Inst{Ref: 0x101a}},
}

var invalid = map[string]string{
	"32-bit only":         "06",
	"lea of a register":   "48 8d c0",
	"REX before a prefix": "48 66 90",
	"REX before VEX":      "48 c5 f8 77",
	"16-bit call":         "66 e8 0000 9090",
	"XOP":                 "8f e9 78 81 c1",
	"APX":                 "62 f4 7c 18 01 c1",
	"unassigned in FF":    "ff f8",
	"16 bytes":            strings.Repeat("66", 15) + "90",
	"endless prefixes":    strings.Repeat("f3", 64),
}

func unhex(t testing.TB, s string) []byte {
	t.Helper()
	code, err := hex.DecodeString(strings.ReplaceAll(s, " ", ""))
	if err != nil {
		t.Fatal(err)
	}
	return code
}

func TestInstructionsAreClassified(t *testing.T) {
	for _, c := range known {
		code, want := unhex(t, c.code), c.want
		want.Addr, want.Len = origin, uint8(len(code))
		if want.Reg == 0 {
			want.Reg = NoReg
		}
		if got, err := Decode(nil, code, origin); err != nil || !slices.Equal(got, []Inst{want}) {
			t.Errorf("%s: got %+v, %v; want %+v", c.name, got, err, want)
		}
		for n := 1; n < len(code); n++ {
			if got, err := Decode(nil, code[:n], origin); len(got) > 0 || !errors.Is(err, ErrUndecodable) {
				t.Errorf("%s cut to %d bytes: got %+v, %v", c.name, n, got, err)
			}
		}
	}
}

func TestDecodingStopsAtInvalidBytes(t *testing.T) {
	for name, code := range invalid {
		got, err := Decode(nil, unhex(t, "55"+code+"c3"), origin)
		if len(got) != 1 || got[0].Op != Push || !errors.Is(err, ErrUndecodable) {
			t.Errorf("%s: got %+v, %v; want the push before it and ErrUndecodable", name, got, err)
		}
	}
}

func TestAnInstructionIsFamiliarOnlyWhenBothDecodersAgreeOnItsLength(t *testing.T) {
	code := unhex(t, "4889e5 90")
	for length, want := range map[uint8]Traits{2: Unfamiliar, 3: Simple, 4: Unfamiliar} {
		if got := AMD64.Traits(&Inst{Len: length}, code); got != want {
			t.Errorf("as %d bytes, mov %%rsp,%%rbp has the traits %#x, want %#x", length, got, want)
		}
	}
}

func FuzzDecodeTilesTheCode(f *testing.F) {
	for _, c := range known {
		f.Add(unhex(f, c.code))
	}
	for _, code := range invalid {
		f.Add(unhex(f, code))
	}
	f.Fuzz(func(t *testing.T, code []byte) {
		insts, err := Decode(nil, code, origin)
		next := origin
		for _, in := range insts {
			if in.Addr != next || in.Len == 0 || in.Len > maxLen {
				t.Fatalf("%+v does not follow %#x", in, next)
			}
			alone, err := Decode(nil, code[in.Addr-origin:in.End()-origin], in.Addr)
			if err != nil || !slices.Equal(alone, []Inst{in}) {
				t.Fatalf("%+v depends on the bytes after it: alone it is %+v, %v", in, alone, err)
			}
			wantSoundOperations(t, AMD64, &in, code[in.Addr-origin:])
			next = in.End()
		}
		if whole := int(next-origin) == len(code); whole != (err == nil) {
			t.Fatalf("decoded %d of %d bytes with error %v", next-origin, len(code), err)
		}
	})
}

// function is the code of one symbol, as debug/elf finds it.
type function struct {
	name string
	at   dwarf.Addr
	code []byte
}

func functions(t testing.TB, path string) []function {
	t.Helper()
	file, err := elf.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	text := file.Section(".text")
	code, err := text.Data()
	if err != nil {
		t.Fatal(err)
	}
	symbols, err := file.Symbols()
	if err != nil {
		t.Fatal(err)
	}
	var all []function
	for _, s := range symbols {
		if elf.ST_TYPE(s.Info) == elf.STT_FUNC && s.Size > 0 && file.Sections[s.Section] == text {
			all = append(all, function{s.Name, dwarf.Addr(s.Value), code[s.Value-text.Addr:][:s.Size]})
		}
	}
	return all
}

func BenchmarkDecode(b *testing.B) {
	all := functions(b, fixture.Build(b, "callsvector", fixture.Default))
	run := func(name string, decode func(function)) {
		b.Run(name, func(b *testing.B) {
			size := 0
			for b.Loop() {
				size = 0
				for _, f := range all {
					decode(f)
					size += len(f.code)
				}
			}
			b.SetBytes(int64(size))
		})
	}
	var insts []Inst
	run("tables", func(f function) { insts, _ = Decode(insts[:0], f.code, f.at) })
	run("x86asm", func(f function) {
		for code := f.code; len(code) > 0; {
			in, _ := x86asm.Decode(code, 64)
			code = code[max(in.Len, 1):]
		}
	})
}
