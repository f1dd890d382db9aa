package disasm

import (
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

// listARM64 returns the mnemonic and the operands that objdump prints for each word.
func listARM64(t *testing.T, args ...string) map[dwarf.Addr][]string {
	t.Helper()
	out, err := exec.Command(fixture.Tool(t, "aarch64-linux-gnu-objdump"), append([]string{"-z", "--no-show-raw-insn"}, args...)...).Output()
	if err != nil {
		t.Fatal(err)
	}
	listing := make(map[dwarf.Addr][]string, strings.Count(string(out), "\n"))
	for line := range strings.Lines(string(out)) {
		if addr, text, ok := strings.Cut(line, ":\t"); ok {
			text, _, _ = strings.Cut(text, "//")
			text, _, _ = strings.Cut(text, "<")
			listing[parseAddr(strings.TrimSpace(addr))] = strings.Fields(strings.ReplaceAll(text, ",", " "))
		}
	}
	return listing
}

// listedRegister returns the general register that an operand names, or NoReg.
func listedRegister(operand string) Reg {
	operand = strings.Trim(operand, "[]!")
	if operand == "sp" || operand == "wsp" || operand == "xzr" || operand == "wzr" {
		return stackOrZero
	}
	if n, err := strconv.Atoi(operand[1:]); err == nil && (operand[0] == 'x' || operand[0] == 'w') {
		return Reg(n)
	}
	return NoReg
}

func listedNumber(operand string) uint64 {
	operand = strings.Trim(operand, "#]!")
	if n, err := strconv.ParseInt(operand, 0, 64); err == nil {
		return uint64(n)
	}
	n, _ := strconv.ParseUint(operand, 0, 64)
	return n
}

func among(word, list string) bool {
	return strings.Contains(list, word) && slices.Contains(strings.Fields(list), word)
}

// listedARM64 translates objdump's words, which say nothing of an adrp's completion.
func listedARM64(at dwarf.Addr, words []string) Inst {
	in := Inst{Addr: at, Len: wordSize, Reg: NoReg}
	mnemonic, last := words[0], words[len(words)-1]
	switch _, condition, _ := strings.Cut(mnemonic, "."); {
	case mnemonic == "b", condition == "al", condition == "nv":
		in.Op, in.Target = Jump, parseAddr(last)
	case mnemonic == "bl":
		in.Op, in.Target = Call, parseAddr(last)
	case mnemonic[0] == 'b' && condition != "":
		in.Op, in.Target, in.Cond = Branch, parseAddr(last), uint8(strings.Index("eq ne cs cc mi pl vs vc hi ls ge lt gt le", condition)/3)
	case among(mnemonic, "cbz cbnz tbz tbnz"):
		in.Op, in.Target, in.Reg = Branch, parseAddr(last), listedRegister(words[1])
		in.Cond = map[string]uint8{"cbz": CondZero, "cbnz": CondNotZero, "tbz": CondBitClear, "tbnz": CondBitSet}[mnemonic]
		if in.Bit = map[byte]uint8{'w': 31, 'x': 63}[words[1][0]]; mnemonic[0] == 't' {
			in.Bit = uint8(listedNumber(words[2]))
		}
	case among(mnemonic, "br braa brab braaz brabz"):
		in.Op, in.Reg = JumpIndirect, listedRegister(words[1])
	case among(mnemonic, "blr blraa blrab blraaz blrabz"):
		in.Op, in.Reg = CallIndirect, listedRegister(words[1])
	case among(mnemonic, "ret retaa retab"):
		if in.Op, in.Reg = Ret, LinkRegister; len(words) > 1 {
			in.Reg = listedRegister(last)
		}
	case among(mnemonic, "nop bti"):
		in.Op = Nop
	case among(mnemonic, "brk hlt udf"):
		in.Op = Trap
	case mnemonic == "adr" && len(words) == 3: // SVE has one too
		in.Op, in.Ref = Lea, parseAddr(last)
	case among(mnemonic, "ldr ldrsw prfm") && len(words) == 3 && last[0] != '[':
		in.Ref = parseAddr(last)
	}
	return in
}

// agreeOnOperands checks what word reads of an instruction.
func agreeOnOperands(w word, words []string) error {
	if n, ok := w.constant(); ok && len(words) == 3 && n != listedNumber(words[2]) {
		return fmt.Errorf("got the constant %#x", n)
	}
	base := slices.IndexFunc(words, func(s string) bool { return s[0] == '[' })
	if a, ok := w.access(); ok && a.Index == NoReg && words[0] != "stgp" {
		var offset, advance int64
		if rest := words[base+1:]; len(rest) > 0 && !strings.HasSuffix(rest[0], "]") {
			advance = int64(listedNumber(rest[0]))
		}
		if !strings.HasSuffix(strings.TrimSuffix(words[base], "!"), "]") {
			offset = int64(listedNumber(words[base+1]))
		}
		if a.Base != listedRegister(words[base]) || a.Offset != offset || a.Advance != advance || a.Load != (words[0][0] == 'l') ||
			!a.Vector && a.First != listedRegister(words[1]) || (a.Second != NoReg) != (base == 3) {
			return fmt.Errorf("got %+v", a)
		}
	}
	return nil
}

// agreeOnWrites checks the instructions whose first operand is their only result.
func agreeOnWrites(w word, words []string) error {
	if len(words) < 2 || slices.ContainsFunc(words, func(s string) bool { return s[0] == '[' }) {
		return nil
	}
	want := RegSet(1) << listedRegister(words[1]) &^ (1 << stackOrZero)
	if among(words[0], "cmp cmn tst ccmp ccmn") {
		want = 0
	}
	if isSVE := w&0x1e000000 == 0x04000000; w.writes() != want && !isSVE && w&0x1c000000 != 0x14000000 {
		return fmt.Errorf("got the writes %#x", w.writes())
	}
	return nil
}

// agreeOnRegisters checks that an instruction's operations read or write every general
// register that objdump shows in it.
func agreeOnRegisters(in *Inst, code []byte, words []string) error {
	var used RegSet
	for _, op := range ARM64.Operations(nil, in, code) {
		used |= op.Reads | op.Writes
	}
	for _, operand := range words[1:] {
		// The base of an access to a page that is known is not needed.
		isPage := operand[0] == '[' && in.Ref != 0 || in.Op == Lea
		if r := listedRegister(operand); r < stackOrZero && !used.Has(r) && !isPage && in.Op != Ret {
			return fmt.Errorf("got the registers %#x", used)
		}
	}
	return nil
}

// compareARM64 checks a function, and counts its completed pages and pool words.
func compareARM64(t *testing.T, f function, listing map[dwarf.Addr][]string, counts map[string]int) []Inst {
	t.Helper()
	insts, err := DecodeFor("arm64", nil, f.code, f.at)
	if err != nil {
		t.Fatalf("%s: %v", f.name, err)
	}
	pages := map[dwarf.Addr]bool{}
	for _, in := range insts {
		if words := listing[in.Addr]; words[0] == "adrp" {
			pages[parseAddr(words[2])] = true
		}
	}
	for i, got := range insts {
		words, w := listing[got.Addr], wordAt(f.code, i)
		if got.Op == Data {
			counts["data"]++
			if before := insts[max(i-1, 0)].Op; !slices.Contains([]Op{Data, Jump, JumpIndirect, Ret, Trap}, before) {
				t.Fatalf("%s: a %s runs into the data at %#x", f.name, before, got.Addr)
			}
			continue
		}
		want := listedARM64(got.Addr, words)
		if at := uint64(want.Ref-f.at) / wordSize; want.Op == Other && at < uint64(len(insts)) && insts[at].Op != Data {
			t.Fatalf("%s: %v reads %+v", f.name, words, insts[at])
		}
		if got.Ref != 0 && want.Ref == 0 {
			counts["completed"]++
			if page := got.Ref - dwarf.Addr(listedNumber(words[len(words)-1])); pages[page] {
				if want.Ref = got.Ref; words[0] == "add" {
					want.Op = Lea
				}
			}
		}
		if words[0] == "adrp" {
			counts["adrp"]++
		}
		if counts["all"]++; got != want {
			t.Fatalf("%s: got %+v, but objdump has %v", f.name, got, words)
		}
		for _, err := range []error{agreeOnOperands(w, words), agreeOnWrites(w, words), agreeOnRegisters(&got, f.code[i*wordSize:], words)} {
			if err != nil {
				t.Fatalf("%s at %#x: %v, but objdump has %v", f.name, got.Addr, err, words)
			}
		}
	}
	return insts
}

func TestEveryInstructionOfAnARM64GoProgramMatchesObjdump(t *testing.T) {
	t.Parallel()
	mode := fixture.Mode{Name: "arm64", Env: []string{"GOARCH=arm64"}}
	for _, mode := range []fixture.Mode{mode, mode.On("1.19")} {
		t.Run(mode.Name, func(t *testing.T) {
			t.Parallel()
			path := fixture.Build(t, "calls", mode)
			listing, counts := listARM64(t, "-d", "-j", ".text", path), map[string]int{}
			for _, f := range functions(t, path) {
				if !strings.HasPrefix(f.name, "go:textfips") { // markers of one byte
					compareARM64(t, f, listing, counts)
				}
			}
			// Go completes every adrp, once.
			if counts["all"] < 80_000 || counts["data"] == 0 || counts["completed"] != counts["adrp"] {
				t.Errorf("compared %v", counts)
			}
		})
	}
}

// The linker's own record of each address is the truth for pages that gcc shares.
func TestEveryInstructionOfAnARM64CProgramMatchesObjdumpAndRelocations(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "program")
	gcc := exec.Command(fixture.Tool(t, "aarch64-linux-gnu-gcc"), "-O2", "-static", "-mbranch-protection=standard", "-Wl,--emit-relocs",
		"-o", path, filepath.Join(fixture.Dir("callsc"), "main.c"))
	if out, err := gcc.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	listing, counts, refs := listARM64(t, "-d", "-j", ".text", path), map[string]int{}, map[dwarf.Addr]dwarf.Addr{}
	for _, f := range functions(t, path) {
		for _, in := range compareARM64(t, f, listing, counts) {
			refs[in.Addr] = in.Ref
		}
	}
	found, missed := 0, 0
	for at, want := range lowHalves(t, path) {
		switch got, ok := refs[at]; {
		case got == want:
			found++
		case got != 0:
			t.Errorf("%#x refers to %#x, want %#x", at, got, want)
		case ok:
			missed++
		}
	}
	t.Logf("compared %v; found %d addresses and missed %d", counts, found, missed)
	if counts["all"] < 50_000 || found < 1000 || missed > found/20 {
		t.Error("too few")
	}
}

// lowHalves returns the address that each instruction of .text completes.
func lowHalves(t *testing.T, path string) map[dwarf.Addr]dwarf.Addr {
	out, err := exec.Command(fixture.Tool(t, "aarch64-linux-gnu-readelf"), "-rW", path).Output()
	if err != nil {
		t.Fatal(err)
	}
	halves := map[dwarf.Addr]dwarf.Addr{}
	for line := range strings.Lines(string(out)) {
		// The columns are place, info, type, value, symbol, "+" and addend.
		if c := strings.Fields(line); len(c) == 7 && c[5] == "+" && strings.HasSuffix(c[2], "_ABS_LO12_NC") {
			halves[parseAddr(c[0])] = parseAddr(c[3]) + parseAddr(c[6])
		}
	}
	return halves
}

// Programs use a fraction of the encodings, so this tries random ones.
func TestRandomARM64WordsMatchObjdump(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(3, 4))
	var words []uint32
	for range 20_000 {
		w := random.Uint32()
		words = append(words, w, 0xd61f0000|w&0x01600c3f|w>>8&0x1f*(w>>31), 0xd65f0bff|w&0x400, 0xd503201f|w&0xfe0, 0xd4000000|w&0xffffe0)
	}
	slices.Sort(words)
	code, path := assembled(slices.Compact(words)...), filepath.Join(t.TempDir(), "code")
	if err := os.WriteFile(path, code, 0o600); err != nil {
		t.Fatal(err)
	}
	for at, words := range listARM64(t, "-D", "-b", "binary", "-m", "aarch64", path) {
		insts, _ := DecodeFor("arm64", nil, code[at:at+wordSize], at)
		got, want := insts[0], listedARM64(at, words)
		if words[0] == ".inst" && (got.Op == Data || got.Op == Other) {
			continue
		}
		wantSoundOperations(t, ARM64, &got, code[at:])
		if err := agreeOnOperands(wordAt(code[at:], 0), words); got != want || err != nil {
			t.Errorf("got %+v, %v; objdump has %v", got, err, words)
		}
	}
}
