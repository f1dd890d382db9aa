package disasm

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"golang.org/x/arch/x86/x86asm"
)

// wantSoundOperations checks what the passes rely on to index their tables of registers.
func wantSoundOperations(t *testing.T, arch *Arch, in *Inst, code []byte) {
	t.Helper()
	arch.Traits(in, code)
	for _, op := range arch.Operations(nil, in, code) {
		valid := func(r Reg) bool { return int(r) < arch.Registers }
		for _, o := range []Operand{op.Dst, op.A, op.B} {
			if (o.Kind == Register || o.Kind == Vector) && !valid(o.Reg) ||
				o.Kind == Memory && (o.Reg != NoReg && !valid(o.Reg) || o.Index != NoReg && !valid(o.Index)) {
				t.Fatalf("% x has the operand %+v", code[:in.Len], o)
			}
		}
		if op.Dst.Kind == Register && !op.Writes.Has(op.Dst.Reg) || op.Dst.Kind == Constant || uint64(op.Reads|op.Writes)>>arch.Registers != 0 {
			t.Fatalf("% x is %+v", code[:in.Len], op)
		}
	}
}

// x86asmRegister returns the general register that an operand is all or part of, or NoReg.
func x86asmRegister(arg x86asm.Arg) Reg {
	switch r, _ := arg.(x86asm.Reg); {
	case x86asm.AL <= r && r <= x86asm.BL:
		return Reg(r - x86asm.AL)
	case x86asm.AH <= r && r <= x86asm.R15B:
		return Reg(r - x86asm.AH)
	case x86asm.AX <= r && r <= x86asm.R15:
		return Reg(r-x86asm.AX) % 16
	}
	return NoReg
}

// agreeWithX86asm checks that an instruction's operations have every register and address
// that x86asm sees in it, and write its first operand.
func agreeWithX86asm(in *Inst, code []byte) error {
	want, ok := secondOpinion(code[:in.Len])
	if !ok || in.Op == Nop || in.Op == Trap || in.Target != 0 || AMD64.Traits(in, code)&Unfamiliar != 0 {
		return nil
	}
	op := AMD64.Operations(nil, in, code)[0]
	if op.Writes == 1<<16-1-SetOf(rsp) { // it claims to know nothing
		return nil
	}
	readsOnly := among(want.Op.String(), "CMP TEST BT PUSH CALL JMP MUL DIV IDIV SCASB SCASW SCASD SCASQ") || want.Op == x86asm.IMUL && want.Args[1] == nil
	for i, arg := range want.Args {
		r := x86asmRegister(arg)
		switch {
		case r == NoReg, want.Op == x86asm.NOP:
		case i == 0 && !readsOnly && !op.Writes.Has(r):
			return fmt.Errorf("%v writes %v, but got %+v", want, arg, op)
		case (i > 0 || readsOnly) && !op.Reads.Has(r) && op.Verb != Clear:
			return fmt.Errorf("%v reads %v, but got %+v", want, arg, op)
		}
		got := op.Accessed()
		if op.Verb == Address {
			got = &op.A
		}
		if mem, ok := arg.(x86asm.Mem); ok && got != nil && got.Space == Flat {
			if got.Reg != x86asmRegister(mem.Base) || got.Index != x86asmRegister(mem.Index) || got.Value != int64(int32(mem.Disp)) ||
				got.Index != NoReg && 1<<got.Shift != mem.Scale || op.Verb == Move && want.MemBytes != int(got.Size) && want.Op != x86asm.PUSH {
				return fmt.Errorf("%v has %v, but got %+v", want, mem, *got)
			}
		}
		if imm, ok := arg.(x86asm.Imm); ok && op.Verb != Compute {
			constant := op.B
			if op.Verb == Move {
				constant = op.A
			}
			// x86asm does not extend the sign of every immediate.
			if constant.Kind != Constant || constant.Value != int64(imm) && (constant.Value >= 0 || uint8(constant.Value) != uint8(imm)) {
				return fmt.Errorf("%v has %v, but got %+v", want, imm, op)
			}
		}
	}
	return nil
}

func (o Operand) String() string {
	name := func(r Reg, shift uint8) string { return strings.TrimSuffix(fmt.Sprintf("r%d<<%d", r, shift), "<<0") }
	switch o.Kind {
	case Register:
		return name(o.Reg, o.Shift)
	case Vector:
		return fmt.Sprintf("v%d", o.Reg)
	case Constant:
		return fmt.Sprint(o.Value)
	case Memory:
		parts := []string{[...]string{Static: "static", ThreadLocal: "tls", OtherSpace: "other"}[o.Space], name(o.Reg, 0), name(o.Index, o.Shift), fmt.Sprint(o.Value)}
		return fmt.Sprint(slices.DeleteFunc(parts, func(s string) bool { return s == "" || s == name(NoReg, 0) }))
	}
	return "_"
}

func TestBothArchitecturesHaveTheSameOperations(t *testing.T) {
	type step struct {
		verb     Verb
		operands string
	}
	for _, c := range []struct {
		name  string
		amd64 string
		arm64 uint32
		want  []step
	}{
		{"load", "48 8b 41 08", 0xf9400420, []step{{Move, "r0 [r1 8] _"}}},
		{"indexed store", "48 89 04 d1", 0xf8227820, []step{{Move, "[r1 r2<<3 0] r0 _"}}},
		{"store of zero", "48 c7 01 00000000", 0xf900003f, []step{{Move, "[r1 0] 0 _"}}},
		{"constant", "b8 2a000000", 0xd2800540, []step{{Move, "r0 42 _"}}},
		{"address", "48 8d 41 f0", 0xd1004020, []step{{Address, "r0 [r1 -16] _"}}},
		{"addition", "48 05 00010000", 0xb1040000, []step{{Add, "r0 r0 256"}}},
		{"test for nil", "48 85 c0", 0xf100001f, []step{{Compare, "_ r0 0"}}},
		{"selection", "48 0f 44 c1", 0x9a800020, []step{{Select, "r0 r0 r1"}}},
		{"shift", "48 c1 e0 04", 0xd37cec00, []step{{ShiftLeft, "r0 r0 4"}}},
		{"vector load", "0f 10 41 10", 0x3dc00420, []step{{Move, "v0 [r1 16] _"}}},
		{"indirect call", "ff d1", 0xd63f0020, []step{{GoTo, "_ r1 _"}}},
		{"push", "55", 0, []step{{Move, "[r4 -8] r5 _"}, {Add, "r4 r4 -8"}}},
		{"leave", "c9", 0, []step{{Move, "r4 r5 _"}, {Pop, "r5 _ _"}}},
		{"load of g", "64 4c 8b 34 25 f8ffffff", 0, []step{{Move, "r14 [tls -8] _"}}},
		{"shlx", "c4 e2 f1 f7 c3", 0, []step{{Compute, "r0 r3 r1"}}},
		{"pair over its base", "", 0xa9400400, []step{{Move, "r1 [r0 8] _"}, {Move, "r0 [r0 0] _"}}},
		{"load that advances", "", 0xf8408420, []step{{Move, "r0 [r1 0] _"}, {Add, "r1 r1 8"}}},
	} {
		for arch, code := range map[string][]byte{"amd64": unhex(t, c.amd64), "arm64": assembled(c.arm64)} {
			if len(code) == 0 || arch == "arm64" && c.arm64 == 0 {
				continue
			}
			var body Body
			if err := body.Decode(arch, code, origin); err != nil {
				t.Fatal(err)
			}
			var got []step
			for _, op := range body.Operations(nil, 0) {
				got = append(got, step{op.Verb, fmt.Sprint(op.Dst, op.A, op.B)})
			}
			if !slices.Equal(got, c.want) {
				t.Errorf("%s on %s: got %v, want %v", c.name, arch, got, c.want)
			}
		}
	}
}

func TestALoadFromTheLiteralPoolIsAConstant(t *testing.T) {
	var body Body
	if err := body.Decode("arm64", pooled, origin); err != nil {
		t.Fatal(err)
	}
	if op := body.Operations(nil, 0)[0]; op.Verb != Move || op.A.Kind != Constant || uint64(op.A.Value) != 0x94000001_d65f03c0 {
		t.Errorf("got %+v", op)
	}
}

func TestBlocksEndAtJumpsAndStartAtTheirTargets(t *testing.T) {
	var body Body
	// push; nop; call; jne to the nop; jmp into the call; jmp out of the function; ret
	if err := body.Decode("amd64", unhex(t, "55 90 e800000000 75f8 ebf8 eb40 c3"), origin); err != nil {
		t.Fatal(err)
	}
	var blocks Blocks
	for range 2 { // the second time with the memory of the first
		blocks.Split(&body)
		if want := []Block{{0, 1, NoBlock, false}, {1, 4, 1, true}, {4, 5, NoBlock, false}, {5, 6, NoBlock, false}, {6, 7, NoBlock, false}}; !slices.Equal(blocks.All, want) {
			t.Errorf("got %v, want %v", blocks.All, want)
		}
	}
}

func TestCallsAreFoundWithoutDecoding(t *testing.T) {
	for arch, code := range map[*Arch][]byte{AMD64: unhex(t, "90 90 90 e8 10000000"), ARM64: assembled(0xd503201f, 0x94000005)} {
		if got := maps.Collect(arch.ApparentCalls(code, origin)); len(got) != 1 || got[origin+8] != origin+0x18 {
			t.Errorf("% x has the calls %#x", code, got)
		}
		if distance, direct, indirect := arch.EndsInCall([8]byte(code)); distance != 0x10 || !direct || indirect {
			t.Errorf("% x ends in a call to %d: direct %t, indirect %t", code, distance, direct, indirect)
		}
	}
	for code, want := range map[string]bool{
		"909090909090 ffd0": true, "9090 ff15 10000000": true, "90 ff14c5 00100000": true, "90909090 ff542408": true,
		"909090909090 ffe0": false, "9090909090 ffd0 90": false, "909090909090 ff14": false,
	} {
		if _, _, indirect := AMD64.EndsInCall([8]byte(unhex(t, code))); indirect != want {
			t.Errorf("%s ends in an indirect call: %t", code, indirect)
		}
	}
}
