package cfi

import (
	"encoding/binary"
	"errors"
	"slices"
	"strings"
	"testing"
)

const sectionAddr, codeStart, codeSize = 0x5000, 0x1000, 0x100

func record(body string) string {
	return string(binary.LittleEndian.AppendUint32(nil, uint32(len(body)))) + body
}

// handWritten returns an .eh_frame with one amd64 function, whose start and size
// are in code.
func handWritten(encoding byte, code, instructions string) Sections {
	cie := record("\x00\x00\x00\x00\x01zR\x00\x01\x78\x10\x01" + string([]byte{encoding}) + "\x0c\x07\x08\x90\x01")
	fde := record(string(binary.LittleEndian.AppendUint32(nil, uint32(len(cie)+4))) + code + "\x00" + instructions)
	return Sections{Arch: "amd64", EHFrame: []byte(cie + fde), EHFrameAddr: sectionAddr}
}

func withProgram(instructions string) Sections {
	return handWritten(0x02, "\x00\x10\x00\x01", instructions)
}

func TestEveryPointerEncodingGivesTheSameCode(t *testing.T) {
	// The start is stored at 0x501e, so that it is -0x401e away.
	for encoding, code := range map[byte]string{
		0x00: "\x00\x10\x00\x00\x00\x00\x00\x00" + "\x00\x01\x00\x00\x00\x00\x00\x00",
		0x01: "\x80\x20" + "\x80\x02",
		0x02: "\x00\x10" + "\x00\x01",
		0x03: "\x00\x10\x00\x00" + "\x00\x01\x00\x00",
		0x19: "\xe2\xff\x7e" + "\x80\x02",
		0x1a: "\xe2\xbf" + "\x00\x01",
		0x1b: "\xe2\xbf\xff\xff" + "\x00\x01\x00\x00",
		0x1c: "\xe2\xbf\xff\xff\xff\xff\xff\xff" + "\x00\x01\x00\x00\x00\x00\x00\x00",
		0x50: "\x00\x00" + "\x00\x10\x00\x00\x00\x00\x00\x00" + "\x00\x01\x00\x00\x00\x00\x00\x00",
	} {
		if got := New(handWritten(encoding, code, "")).Ranges(); !slices.Equal(got, []Range{{codeStart, codeStart + codeSize}}) {
			t.Errorf("encoding %#x gives %x", encoding, got)
		}
	}
}

// badPrograms must give no rule.
var badPrograms = map[string]string{
	"unknown instruction":  "\x3f",
	"cut short":            "\x0c\x07",
	"nothing remembered":   "\x0b",
	"too much remembered":  strings.Repeat("\x0a", maxRemembered+1),
	"endless number":       "\x0e" + strings.Repeat("\x80", 20) + "\x00",
	"huge frame":           "\x0e\x80\x80\x80\x80\x10",
	"CFA in a vector":      "\x0c\x40\x08",
	"expression overflows": "\x0f\x7f\x30",
	"too long":             strings.Repeat("\x00", maxInstructions+1),
}

func TestABadProgramGivesNoRule(t *testing.T) {
	if r, ok := New(withProgram("\x0e\x18")).At(codeStart); !ok {
		t.Fatal("a good program gives no rule")
	} else if size, ok := r.FrameSize(); size != 16 || !ok {
		t.Errorf("the frame's size is %d, want 16", size)
	}
	for name, program := range badPrograms {
		if r, ok := New(withProgram(program)).At(codeStart); ok {
			t.Errorf("%s: got %+v", name, r)
		}
	}
}

// returning is a program whose return address is the value of an expression.
func returning(expression string) string {
	return "\x16\x10" + string([]byte{byte(len(expression))}) + expression
}

var expressions = []struct {
	name, code string
	want       int64
	err        error
}{
	{name: "the CFA comes first", want: 0x7008},
	{name: "register and load", code: "\x77\x08\x06", want: 0x1122334455},
	{name: "short load", code: "\x92\x07\x08\x94\x02", want: 0x4455},
	{name: "signed constants", code: "\x09\xfe\x0b\xfd\xff\x1e\x11\x7f\x22", want: 5},
	{name: "order of operands", code: "\x39\x32\x1c\x32\x1b\x34\x24", want: 48},
	{name: "rotation", code: "\x31\x32\x34\x17\x1c\x1c", want: 5},
	{name: "signed comparison", code: "\x09\xff\x30\x2d", want: 1},
	{name: "a loop that counts down", code: "\x33\x31\x1c\x12\x28\xfa\xff", want: 0},
	{name: "endless loop", code: "\x2f\xfd\xff", err: ErrUnknown},
	{name: "jump out", code: "\x2f\x00\x80", err: ErrUnknown},
	{name: "division by zero", code: "\x31\x30\x1b", err: ErrUnknown},
	{name: "underflow", code: "\x13\x13", err: ErrUnknown},
	{name: "overflow", code: strings.Repeat("\x12", maxOperands), err: ErrUnknown},
	{name: "unknown register", code: "\x73\x00", err: ErrUnknown},
	{name: "load outside the copy", code: "\x77\x09\x06", err: ErrNotCopied},
}

func TestExpressions(t *testing.T) {
	stack := Memory{Base: 0x7000, Bytes: binary.LittleEndian.AppendUint64(make([]byte, 8), 0x1122334455)}
	for _, c := range expressions {
		r, ok := New(withProgram(returning(c.code))).At(codeStart)
		if !ok {
			t.Fatalf("%s: no rule", c.name)
		}
		var f Frame
		f.Set(AMD64.SP, stack.Base)
		if err := r.Step(&f, stack); !errors.Is(err, c.err) || int64(f.PC) != c.want {
			t.Errorf("%s: got %#x, %v; want %#x, %v", c.name, f.PC, err, c.want, c.err)
		}
	}
}
