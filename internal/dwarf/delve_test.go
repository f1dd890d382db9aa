package dwarf

import (
	"bytes"
	stddwarf "debug/dwarf"
	"debug/gosym"
	"encoding/binary"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/go-delve/delve/pkg/dwarf/frame"
	"github.com/go-delve/delve/pkg/dwarf/godwarf"
	"github.com/go-delve/delve/pkg/dwarf/line"
	"github.com/go-delve/delve/pkg/dwarf/op"
	"github.com/go-delve/delve/pkg/dwarf/reader"
	"golang.org/x/sys/unix"

	"github.com/probe/probe/internal/dwarf/cfi"
	"github.com/probe/probe/internal/fixture"
)

// These benchmarks give the figures in docs/internals/dwarf.md.

// reportCost reports the median CPU time of fn and what it allocates, for each of
// the n operations that it performs.
func reportCost(b *testing.B, name string, n int, fn func()) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var times []int64
	var size uint64
	for range 5 {
		var start, end unix.Timespec
		size = allocated(func() {
			_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &start)
			fn()
			_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &end)
		})
		times = append(times, end.Nano()-start.Nano())
	}
	slices.Sort(times)
	b.ReportMetric(float64(times[len(times)/2])/1e3/float64(n), name+"-µs")
	b.ReportMetric(float64(size)/float64(n), name+"-B")
}

func panics(fn func()) (panicked bool) {
	defer func() { panicked = recover() != nil }()
	fn()
	return false
}

func parseWithDelve(s cfi.Sections) frame.FrameDescriptionEntries {
	entries, _ := frame.Parse(s.EHFrame, binary.LittleEndian, 0, 8, s.EHFrameAddr)
	return entries.Append(nil) // which sorts them
}

func delveRule(entries frame.FrameDescriptionEntries, pc uint64) *frame.FrameContext {
	entry, err := entries.FDEForPC(pc)
	if err != nil {
		return nil
	}
	rule, _ := entry.EstablishFrame(pc)
	return rule
}

func BenchmarkDelveCallFrames(b *testing.B) {
	for name, path := range map[string]func(*testing.B) string{
		"libc":         func(b *testing.B) string { return systemLibrary(b, "libc.so.6") },
		"libcrypto":    func(b *testing.B) string { return systemLibrary(b, "libcrypto.so.3") },
		"redis-server": func(b *testing.B) string { return fixture.Packaged(b, "redis-server") },
		"clickhouse": func(b *testing.B) string {
			paths, _ := filepath.Glob(os.Getenv("PROBE_TEST_PACKAGES") + "/usr/lib/*/libclickhouse.so.*")
			if paths == nil {
				fixture.Unavailable(b, "needs Debian's ClickHouse unpacked under $PROBE_TEST_PACKAGES")
			}
			return paths[0]
		},
		"arm64-signed": func(b *testing.B) string {
			return compileC(b, "aarch64-linux-gnu-gcc", "-mbranch-protection=standard")
		},
	} {
		b.Run(name, func(b *testing.B) {
			s := open(b, path(b)).FrameTables()
			table, entries := cfi.New(s), parseWithDelve(s)
			var pcs []uint64
			for _, r := range table.Ranges() {
				pcs = append(pcs, (r.Start+r.End)/2)
			}
			b.ReportMetric(float64(len(pcs)), "functions")
			reportCost(b, "own-first", 1, func() { cfi.New(s).At(pcs[0]) })
			reportCost(b, "delve-first", 1, func() { delveRule(parseWithDelve(s), pcs[0]) })
			reportCost(b, "own-next", len(pcs), func() {
				for _, pc := range pcs {
					table.At(pc)
				}
			})
			reportCost(b, "delve-next", len(pcs), func() {
				for _, pc := range pcs {
					delveRule(entries, pc)
				}
			})
			// Package cfi's tests hold its rules to readelf's.
			wrong := 0
			for _, pc := range pcs {
				want, ok := table.At(pc)
				got := delveRule(entries, pc)
				if ok && (got == nil || want.CFA.Kind == cfi.InRegister && (got.CFA.Rule != frame.RuleCFA || got.CFA.Offset != int64(want.CFA.Offset))) {
					wrong++
				}
			}
			b.ReportMetric(float64(wrong), "delve-wrong")
		})
	}
}

// BenchmarkDelveDamagedCallFrames changes one byte of a small program's .eh_frame.
func BenchmarkDelveDamagedCallFrames(b *testing.B) {
	s := open(b, fixture.BuildNative(b, "frames")).FrameTables()
	ranges, sound, random := cfi.New(s).Ranges(), s.EHFrame, rand.New(rand.NewPCG(1, 2))
	counts := map[string]float64{"own-panics": 0}
	for range 10_000 {
		s.EHFrame = slices.Clone(sound)
		s.EHFrame[random.IntN(len(sound))] = byte(random.Uint32())
		for name, load := range map[string]func() func(uint64) bool{
			"own": func() func(uint64) bool {
				table := cfi.New(s)
				return func(pc uint64) bool { _, ok := table.At(pc); return ok }
			},
			"delve": func() func(uint64) bool {
				entries := parseWithDelve(s)
				return func(pc uint64) bool { return delveRule(entries, pc) != nil }
			},
		} {
			answered := false
			if panics(func() {
				hasRule := load()
				for _, r := range ranges {
					answered = hasRule(r.End-1) || answered
				}
			}) {
				counts[name+"-panics"]++
			} else if !answered {
				counts[name+"-loses-all"]++
			}
		}
	}
	for name, count := range counts {
		b.ReportMetric(count, name)
	}
}

// BenchmarkDelveExpression evaluates the rule of a PLT stub. Our figure is of a
// whole step, and Delve's of the expression alone.
func BenchmarkDelveExpression(b *testing.B) {
	const n = 10_000
	bin := open(b, compileC(b, "gcc"))
	pc := uint64(bin.plt()[0].End - 1)
	rule, _ := cfi.New(bin.FrameTables()).At(pc)
	if rule.CFA.Kind != cfi.IsExpression {
		b.Skip("this linker gives stubs no expression")
	}
	stack := cfi.Memory{Bytes: make([]byte, 64)}
	reportCost(b, "own", n, func() {
		for range n {
			_ = rule.Step(&cfi.Frame{PC: pc, Known: 1 << cfi.AMD64.SP}, stack)
		}
	})
	code := delveRule(parseWithDelve(bin.FrameTables()), pc).CFA.Expression
	registers := op.NewDwarfRegisters(0, slices.Repeat([]*op.DwarfRegister{{}}, cfi.NumRegisters), binary.LittleEndian, 0, 0, 0, 0)
	evaluate := func(code []byte) { _, _, _ = op.ExecuteStackProgram(*registers, code, 8, nil) }
	reportCost(b, "delve", n, func() {
		for range n {
			evaluate(code)
		}
	})
	claim := binary.AppendUvarint([]byte{byte(op.DW_OP_implicit_value)}, 256<<20)
	b.ReportMetric(float64(allocated(func() { evaluate(claim) })), "delve-claimed-B")
}

// BenchmarkDelveLinesAndInlining asks for the frames in the middle of each function.
func BenchmarkDelveLinesAndInlining(b *testing.B) {
	program, shared := dwz(b, compileCxx(b, "g++", "-g"))
	for name, bin := range map[string]*Binary{
		"libc": open(b, systemLibrary(b, "libc.so.6")),
		"dwz":  openIn(b, program, tree(b, map[string][]byte{sharedPath: shared})),
	} {
		b.Run(name, func(b *testing.B) {
			info, err := bin.dwarf()
			if err != nil {
				fixture.Unavailable(b, "libc6-dbg is not installed")
			}
			lineStrings, _ := bin.debugSection("line_str").decompress(bin.budget)
			counts := map[string]float64{"own-unnamed": 0, "delve-unnamed": 0, "other-line": 0}
			for _, f := range bin.Funcs() {
				unit, pc := bin.unitOf(&f), (f.Entry+f.End)/2
				if unit == nil || bin.dwarfBody(&f).name == "" {
					continue
				}
				frames := bin.Frames(pc)
				counts["addresses"]++
				counts["inlined"] += float64(len(frames) - 1)
				for _, frame := range frames {
					if frame.Function == unknownFunction {
						counts["own-unnamed"]++
					}
				}
				table := line.Parse("", bytes.NewBuffer(info.line[unit.entry.Val(stddwarf.AttrStmtList).(int64):]), lineStrings, nil, 0, false, 8)
				if _, n := table.PCToLine(uint64(f.Entry), uint64(pc)); n != frames[0].Line {
					counts["other-line"]++
				}
				root, err := godwarf.LoadTree(unit.entry.Offset, info.Data, 0)
				if err != nil {
					b.Fatal(err)
				}
				for _, function := range root.Children {
					for _, call := range reader.InlineStack(function, uint64(pc)) {
						if _, named := call.Val(stddwarf.AttrName).(string); !named {
							counts["delve-unnamed"]++
						}
					}
				}
			}
			for name, count := range counts {
				b.ReportMetric(count, name)
			}
		})
	}
}

// BenchmarkDelveDamagedLines reads a line table that claims 16 million directories.
func BenchmarkDelveDamagedLines(b *testing.B) {
	table := slices.Clone(open(b, compileC(b, "gcc", "-gdwarf-5")).debugSection("line").data)
	binary.PutUvarint(table[directoryCountAt:], 16<<20)
	b.ReportMetric(float64(allocated(func() { _ = checkLineHeader(table, 0) })), "own-B")
	b.ReportMetric(float64(allocated(func() {
		panics(func() { line.Parse("", bytes.NewBuffer(table), nil, nil, 0, false, 8) })
	})), "delve-B")
}

// BenchmarkDelveSignature reads the parameter types of an HTTP handler.
func BenchmarkDelveSignature(b *testing.B) {
	bin := open(b, fixture.Build(b, "shop", fixture.Default))
	s, f := bin.SignatureReader(), only(b, bin, "net/http.(*ServeMux).ServeHTTP")
	if _, err := s.Read(f); err != nil {
		b.Fatal(err)
	}
	reportCost(b, "own", 1, func() {
		clear(s.types)
		_, _ = s.Read(f)
	})
	offset, _ := s.find(f)
	types := map[stddwarf.Offset]godwarf.Type{}
	reportCost(b, "delve", 1, func() {
		clear(types)
		root, _ := godwarf.LoadTree(offset, s.info.Data, 0)
		for _, child := range root.Children {
			if child.Tag == stddwarf.TagFormalParameter {
				_, _ = child.Type(s.info.Data, 0, types)
			}
		}
	})
	b.ReportMetric(float64(len(s.types)), "own-types")
	b.ReportMetric(float64(len(types)), "delve-types")
}

// BenchmarkGosym opens Prometheus and finds one line. Delve has no reader of the
// pclntab among its DWARF packages, so this compares with the standard library's.
func BenchmarkGosym(b *testing.B) {
	path := fixture.Packaged(b, "prometheus")
	bin := open(b, path)
	pc := only(b, bin, "main.main").Entry
	reportCost(b, "own", 1, func() { open(b, path).Frames(pc) })
	reportCost(b, "gosym", 1, func() {
		table, _ := gosym.NewTable(nil, gosym.NewLineTable(pclntabSection(b, path), uint64(bin.Layout().Text.Start)))
		table.PCToLine(uint64(pc))
	})
}
