package cfi

import (
	"debug/elf"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/probe/probe/internal/fixture"
)

// library returns the path of a file that a compiler links with.
func library(t testing.TB, compiler, name string) string {
	out, err := exec.Command(fixture.Tool(t, compiler), "-print-file-name="+name).Output()
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(string(out))
}

func sectionsOf(t testing.TB, path string) Sections {
	f, err := elf.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	read := func(name string) ([]byte, uint64) {
		s := f.Section(name)
		if s == nil {
			return nil, 0
		}
		data, err := s.Data()
		if err != nil {
			t.Fatal(err)
		}
		return data, s.Addr
	}
	s := Sections{Arch: map[elf.Machine]string{elf.EM_X86_64: "amd64", elf.EM_AARCH64: "arm64"}[f.Machine]}
	s.EHFrame, s.EHFrameAddr = read(".eh_frame")
	s.EHFrameHdr, s.EHFrameHdrAddr = read(".eh_frame_hdr")
	s.DebugFrame, _ = read(".debug_frame")
	return s
}

// printedRow is a row of readelf's table: its cells by the names of their columns.
type printedRow struct {
	Range
	columns, cells []string
}

func readelf(t *testing.T, path string) (ranges []Range, rows []printedRow) {
	out, err := exec.Command(fixture.Tool(t, "readelf"), "--debug-dump=frames-interp,no-follow-links", path).Output()
	if err != nil {
		t.Fatal(err)
	}
	var code Range
	var columns []string
	for line := range strings.Lines(string(out)) {
		// A register that is in another reads "r5 (rdi)".
		fields := slices.DeleteFunc(strings.Fields(line), func(s string) bool { return s[0] == '(' })
		switch {
		case len(fields) < 2:
			code = Range{}
		case len(fields) == 6 && fields[3] == "FDE":
			if _, err := fmt.Sscanf(fields[5], "pc=%x..%x", &code.Start, &code.End); err != nil {
				t.Fatal(line, err)
			}
			if code.Start < code.End {
				ranges = append(ranges, code)
			}
		case fields[0] == "LOC":
			columns = fields[1:]
		default:
			pc, err := strconv.ParseUint(fields[0], 16, 64)
			if n := len(rows); err == nil && n > 0 && code.Contains(pc) && rows[n-1].Contains(pc) {
				rows[n-1].End = pc
			}
			if err == nil && code.Contains(pc) {
				rows = append(rows, printedRow{Range{pc, code.End}, columns, fields[1:]})
			}
		}
	}
	slices.SortFunc(ranges, func(a, b Range) int { return int(a.Start - b.Start) })
	return ranges, slices.DeleteFunc(rows, func(r printedRow) bool { return r.Start == r.End })
}

func registerNames(arch string) []string {
	if arch == "amd64" {
		return strings.Fields("rax rdx rcx rbx rsi rdi rbp rsp r8 r9 r10 r11 r12 r13 r14 r15 ra")
	}
	var names []string
	for i := range 30 {
		names = append(names, fmt.Sprint("x", i))
	}
	return append(names, "ra", "sp")
}

// agrees reports whether readelf would print a location as cell. It prints "u"
// for a register that has no rule yet, too.
func agrees(l Location, cell string) bool {
	switch l.Kind {
	case Same:
		return cell == "u" || cell == "s" || cell == ""
	case InRegister:
		return cell == fmt.Sprint("r", l.Register)
	case AtOffset:
		return cell == fmt.Sprintf("c%+d", l.Offset)
	case IsOffset:
		return cell == fmt.Sprintf("v%+d", l.Offset)
	}
	return cell == map[Kind]string{Undefined: "u", AtExpression: "exp", IsExpression: "vexp"}[l.Kind]
}

func checkRows(t *testing.T, s Sections, rows []printedRow) {
	table, names := New(s), registerNames(s.Arch)
	for _, row := range rows {
		for _, pc := range []uint64{row.Start, row.End - 1} {
			r, ok := table.At(pc)
			if !ok {
				t.Fatalf("no rule at %#x", pc)
			}
			cfa := "exp"
			if r.CFA.Kind == InRegister {
				cfa = fmt.Sprintf("%s%+d", names[r.CFA.Register], r.CFA.Offset)
			}
			if cfa != row.cells[0] {
				t.Fatalf("at %#x the CFA is %s, and readelf says %s", pc, cfa, row.cells[0])
			}
			for i, name := range names {
				cell := ""
				if column := slices.Index(row.columns, name); column >= 0 {
					cell = row.cells[column]
				}
				if !agrees(r.Registers[i], cell) {
					t.Fatalf("at %#x %s is %+v, and readelf says %q", pc, name, r.Registers[i], cell)
				}
			}
		}
	}
}

func TestRulesAgreeWithReadelf(t *testing.T) {
	const cross = "aarch64-linux-gnu-gcc"
	for name, path := range map[string]func(*testing.T) string{
		"libc":            func(t *testing.T) string { return library(t, "gcc", "libc.so.6") },
		"libstdc++":       func(t *testing.T) string { return library(t, "g++", "libstdc++.so.6") },
		"arm64 libc":      func(t *testing.T) string { return library(t, cross, "libc.so.6") },
		"arm64 libstdc++": func(t *testing.T) string { return library(t, cross, "libstdc++.so.6") },
		"debug_frame": func(t *testing.T) string {
			return fixture.BuildNative(t, "frames", "-fno-asynchronous-unwind-tables")
		},
		"64-bit debug_frame": func(t *testing.T) string {
			return fixture.BuildNative(t, "frames", "-fno-asynchronous-unwind-tables", "-fno-dwarf2-cfi-asm", "-gdwarf64", "-DNO_ASSEMBLY")
		},
		"absolute pointers": func(t *testing.T) string {
			return fixture.BuildNative(t, "frames", "-g0", "-fno-pic", "-no-pie", "-mcmodel=large", "-fno-dwarf2-cfi-asm", "-DNO_ASSEMBLY")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			file := path(t)
			s := sectionsOf(t, file)
			ranges, rows := readelf(t, file)
			t.Logf("%d ranges, %d rows", len(ranges), len(rows))
			if len(rows) < 30 || strings.Contains(name, "debug_frame") != (s.DebugFrame != nil) {
				t.Fatalf("%d rows, and %d bytes of .debug_frame", len(rows), len(s.DebugFrame))
			}
			table := New(s)
			if got := table.Ranges(); !slices.Equal(got, ranges) {
				t.Errorf("%d ranges differ from readelf's %d", len(got), len(ranges))
			}
			for i, r := range ranges {
				if got, _ := table.find(r.End - 1); got.Range != r {
					t.Fatalf("the range at %#x is %x, want %x", r.End-1, got.Range, r)
				}
				if _, ok := table.At(r.End); ok != (i+1 < len(ranges) && ranges[i+1].Start == r.End) {
					t.Fatalf("having a rule at %#x, past a range, is %t", r.End, ok)
				}
			}
			if addr, _ := EHFrameAddr(s.EHFrameHdr, s.EHFrameHdrAddr); addr != s.EHFrameAddr {
				t.Errorf(".eh_frame is at %#x, and not at %#x", s.EHFrameAddr, addr)
			}
			checkRows(t, s, rows)

			// Without the index, and with what follows the section in its segment.
			s.EHFrameHdr, s.EHFrame = nil, append(s.EHFrame, "\xff\x9b\x0d\x01"...)
			checkRows(t, s, rows[:min(len(rows), 2000)])
		})
	}
}

func TestALookupThroughTheHeaderReadsNothingElse(t *testing.T) {
	s := sectionsOf(t, library(t, "gcc", "libc.so.6"))
	ranges := New(s).Ranges()
	table := New(s)
	table.eh.index = func() []indexEntry {
		t.Error("the section was scanned")
		return nil
	}
	if _, ok := table.At(ranges[len(ranges)/2].Start); !ok {
		t.Error("no rule")
	}
}

func BenchmarkAt(b *testing.B) {
	table := New(sectionsOf(b, library(b, "gcc", "libc.so.6")))
	ranges := table.Ranges()
	for i := 0; b.Loop(); i++ {
		table.At(ranges[i%len(ranges)].End - 1)
	}
}
