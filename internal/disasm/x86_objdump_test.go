package disasm

import (
	"bytes"
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/fixture"
)

// listed is an instruction as GNU objdump prints it.
type listed struct {
	length int
	text   string
}

func objdump(t *testing.T, args ...string) map[dwarf.Addr]listed {
	t.Helper()
	out, err := exec.Command(fixture.Tool(t, "objdump"), append([]string{"-z", "--insn-width=16"}, args...)...).Output()
	if err != nil {
		t.Fatal(err)
	}
	listing := make(map[dwarf.Addr]listed, bytes.Count(out, []byte("\n")))
	for line := range strings.Lines(string(out)) {
		address, rest, _ := strings.Cut(line, ":\t")
		if encoding, text, ok := strings.Cut(rest, "\t"); ok {
			addr, err := strconv.ParseUint(strings.TrimSpace(address), 16, 64)
			if err != nil {
				t.Fatal(err)
			}
			listing[dwarf.Addr(addr)] = listed{(strings.Index(encoding, "  ") + 1) / 3, strings.TrimSpace(text)}
		}
	}
	return listing
}

var (
	conditions = strings.Fields("jo jno jb jae je jne jbe ja js jns jp jnp jl jge jle jg")
	registers  = strings.Fields("%rax %rcx %rdx %rbx %rsp %rbp %rsi %rdi %r8 %r9 %r10 %r11 %r12 %r13 %r14 %r15")
)

func isPrefix(word string) bool {
	switch word {
	case "rex", "cs", "ds", "es", "fs", "gs", "ss", "data16", "addr32", "lock", "repz", "repnz", "bnd", "notrack":
		return true
	}
	return strings.HasPrefix(word, "rex.")
}

func parseAddr(s string) dwarf.Addr {
	addr, _ := strconv.ParseUint(strings.TrimPrefix(s, "0x"), 16, 64)
	return dwarf.Addr(addr)
}

// inst translates objdump's text. It does not tell a Nop from Other, because
// objdump prints some as xchg and prints reserved opcodes as nop.
func (l listed) inst(at dwarf.Addr) Inst {
	in := Inst{Addr: at, Len: uint8(l.length), Reg: NoReg}
	text, comment, hasComment := strings.Cut(l.text, "# ")
	if hasComment {
		in.Ref = parseAddr(strings.Fields(comment)[0])
	}
	if strings.HasPrefix(text, "mov") { // a short cut for half of all instructions
		return in
	}
	words := append(strings.Fields(text), "", "")
	for isPrefix(words[0]) {
		words = words[1:]
	}
	mnemonic, _, _ := strings.Cut(words[0], ",") // a branch hint may follow
	operand, indirect := strings.CutPrefix(words[1], "*")
	register := Reg(slices.Index(registers, operand))
	switch condition := slices.Index(conditions, mnemonic); {
	case condition >= 0:
		in.Op, in.Cond, in.Target = Branch, uint8(condition), parseAddr(operand)
	case indirect && strings.Contains(mnemonic, "call"):
		in.Op, in.Reg = CallIndirect, register
	case indirect:
		in.Op, in.Reg = JumpIndirect, register
	case mnemonic == "call":
		in.Op, in.Target = Call, parseAddr(operand)
	case mnemonic == "jmp":
		in.Op, in.Target = Jump, parseAddr(operand)
	case mnemonic == "ret":
		in.Op = Ret
	case mnemonic == "lea":
		in.Op = Lea
	case mnemonic == "push" && register != NoReg:
		in.Op, in.Reg = Push, register
	case slices.Contains([]string{"int", "int1", "int3", "hlt", "ud0", "ud1", "ud2"}, mnemonic):
		in.Op = Trap
	case mnemonic == "jrcxz", mnemonic == "xbegin", strings.HasPrefix(mnemonic, "loop"):
		in.Target = parseAddr(operand)
	}
	return in
}

func agree(got Inst, want listed) error {
	if got.Op == Nop && (strings.Contains(want.text, "nop") || strings.Contains(want.text, "xchg")) {
		got.Op = Other
	}
	if got != want.inst(got.Addr) {
		return fmt.Errorf("got %+v, but objdump has %d bytes: %q", got, want.length, want.text)
	}
	return nil
}

func TestEveryInstructionOfAProgramMatchesObjdump(t *testing.T) {
	t.Parallel()
	for _, mode := range []fixture.Mode{
		fixture.Default, fixture.External, fixture.Default.On("1.19"),
		{Name: "v3", Env: []string{"GOAMD64=v3"}}, {Name: "v4", Env: []string{"GOAMD64=v4"}},
	} {
		t.Run(mode.Name, func(t *testing.T) {
			t.Parallel()
			path := fixture.Build(t, "callsvector", mode)
			listing := objdump(t, "-d", "-j", ".text", path)
			count, vectors := 0, 0
			for _, f := range functions(t, path) {
				if strings.HasPrefix(f.name, "crypto/internal/boring/sig.") {
					continue // these jump over a marker that is data
				}
				insts, err := Decode(nil, f.code, f.at)
				if err != nil {
					t.Errorf("%s: %v", f.name, err)
				}
				for _, in := range insts {
					want := listing[in.Addr]
					if err := agree(in, want); err != nil {
						t.Fatalf("%s: %v", f.name, err)
					}
					count++
					if strings.HasPrefix(want.text, "v") {
						vectors++
					}
				}
			}
			if count < 100_000 || vectors < 500 {
				t.Errorf("compared only %d instructions, %d of them AVX", count, vectors)
			}
		})
	}
}

func TestEveryInstructionOfNativeCodeMatchesObjdump(t *testing.T) {
	t.Parallel()
	library := func(name string) func(*testing.T) string {
		return func(t *testing.T) string {
			out, err := exec.Command(fixture.Tool(t, "g++"), "-print-file-name="+name).Output()
			if err != nil {
				t.Fatal(err)
			}
			return strings.TrimSpace(string(out))
		}
	}
	for name, find := range map[string]func(*testing.T) string{
		"libc": library("libc.so.6"), "libstdc++": library("libstdc++.so.6"),
		"rust": func(t *testing.T) string { return fixture.BuildNative(t, "callsrust", "-Cstrip=debuginfo") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			path := find(t)
			bin, err := dwarf.Open(path)
			if err != nil {
				t.Fatal(err)
			}
			defer bin.Close()
			listing, count := objdump(t, "-d", path), 0
			for _, f := range bin.Funcs() {
				// glibc starts the frame table of its signal return a byte early.
				if _, ok := listing[f.Entry]; !ok && listing[f.Entry+1].text == "mov    $0xf,%rax" {
					continue
				}
				insts, err := Decode(nil, bin.Code(&f), f.Entry)
				if err != nil {
					t.Errorf("%s: %v", f.Name, err)
				}
				for _, in := range insts {
					if err := agree(in, listing[in.Addr]); err != nil {
						t.Errorf("%s: %v", f.Name, err)
						break
					}
					count++
				}
			}
			if t.Logf("compared %d instructions", count); count < 30_000 {
				t.Error("too few")
			}
		})
	}
}

// Programs use a fraction of the opcodes, so this tries all of them in each map.
func TestEveryOpcodeMatchesObjdump(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	legacy := func(escape string) func() string {
		return func() string { return pick("", "", "66", "f2", "f3") + pick("", "", "41", "48") + escape }
	}
	vex := func(number int) func() string {
		return func() string { return fmt.Sprintf("c4e%x%02x", number, 0x78|random.IntN(256)) }
	}
	evex := func(number int) func() string {
		return func() string { return fmt.Sprintf("62f%x%02x%s", number, 0x7c|random.IntN(256), pick("08", "48")) }
	}
	const slot, tries = 24, 12
	var code []byte
	var decoded []Inst
	for _, lead := range []func() string{
		legacy(""), legacy("0f"), legacy("0f38"), legacy("0f3a"), func() string { return pick("c5f8", "c5f9", "c5fe") },
		vex(1), vex(2), vex(3), evex(1), evex(2), evex(3), evex(5), evex(6),
	} {
		for i := range 256 * tries {
			one := unhex(t, fmt.Sprintf("%s%02x%016x%08x", lead(), i/tries, random.Uint64(), random.Uint32()))
			if insts, _ := Decode(nil, one, dwarf.Addr(len(code))); len(insts) > 0 {
				decoded = append(decoded, insts[0])
				// Padding with ret lets objdump find its step again after a bad one.
				code = append(append(code, one[:insts[0].Len]...), bytes.Repeat([]byte{0xc3}, slot-int(insts[0].Len))...)
			}
		}
	}
	path := filepath.Join(t.TempDir(), "code")
	if err := os.WriteFile(path, code, 0o600); err != nil {
		t.Fatal(err)
	}
	listing := objdump(t, "-D", "-b", "binary", "-m", "i386:x86-64", path)
	compared := 0
	for _, in := range decoded {
		want, raw := listing[in.Addr], code[in.Addr:in.End()]
		// Decode does not check that a prefix suits its opcode. Under a 16-bit
		// prefix objdump renames control transfers, and it takes fwait for a prefix.
		renamed := raw[0] == 0x66 && in.Op != Other && int(in.Len) == want.length
		if strings.Contains(want.text, "bad") || renamed || in.Len <= 3 && raw[in.Len-1] == 0x9b {
			continue
		}
		compared++
		wantSoundOperations(t, AMD64, &in, raw)
		if err := cmp.Or(agree(in, want), agreeWithX86asm(&in, raw)); err != nil {
			t.Errorf("% x: %v", raw, err)
		}
	}
	if compared < 7000 {
		t.Errorf("compared only %d instructions", compared)
	}
}
