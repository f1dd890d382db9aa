package uprobe

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"

	"github.com/probe/probe/internal/disasm"
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/fixture"
)

// textbook times a function as most tracers do, at its first instruction and at
// every ret, with about the least that a program can do there: it stores the
// time under R14, and takes it out again.
func (x *target) textbook(name string) (detach func()) {
	starts := must(ebpf.NewMap(&ebpf.MapSpec{Type: ebpf.Hash, KeySize: 8, ValueSize: 8, MaxEntries: 1024}))
	l := newLinker(false)
	program := func(helper asm.BuiltinFunc) *ebpf.Program {
		return must(ebpf.NewProgram(&ebpf.ProgramSpec{Type: ebpf.Kprobe, AttachType: l.attachType(), License: "GPL", Instructions: asm.Instructions{
			asm.LoadMem(asm.R0, asm.R1, 8*int16((&code{arch: disasm.AMD64}).savedWord(14)), asm.DWord),
			asm.StoreMem(asm.RFP, -8, asm.R0, asm.DWord),
			asm.FnKtimeGetNs.Call(),
			asm.StoreMem(asm.RFP, -16, asm.R0, asm.DWord),
			asm.LoadMapPtr(asm.R1, starts.FD()),
			asm.Mov.Reg(asm.R2, asm.RFP), asm.Add.Imm(asm.R2, -8),
			asm.Mov.Reg(asm.R3, asm.RFP), asm.Add.Imm(asm.R3, -16),
			asm.Mov.Imm(asm.R4, 0),
			helper.Call(),
			asm.Mov.Imm(asm.R0, 0), asm.Return(),
		}}))
	}
	fn := x.image.Lookup(name)[0]
	entry, _ := x.image.Offset(fn.Entry)
	var rets []dwarf.Offset
	for _, in := range must(disasm.Decode(nil, x.image.Code(fn), fn.Entry)) {
		if in.Op == disasm.Ret {
			rets = append(rets, entry+dwarf.Offset(in.Addr-fn.Entry))
		}
	}
	onEntry, onReturn := program(asm.FnMapUpdateElem), program(asm.FnMapDeleteElem)
	attached := append(must(l.attach(x.image.File(), x.PID, onEntry, []dwarf.Offset{entry})), must(l.attach(x.image.File(), x.PID, onReturn, rets))...)
	return append(attached, onEntry, onReturn, starts).close
}

// delve traces a function of a new process with `dlv trace --ebpf`, and returns
// that process. It returns nil if $PROBE_TEST_DLV is not set or does not work.
func delve(b *testing.B, exe, name string) *target {
	x := launch(b, exe)
	cmd := exec.Command(os.Getenv("PROBE_TEST_DLV"), "trace", "--ebpf", "--pid", fmt.Sprint(x.PID), "^"+regexp.QuoteMeta(name)+"$")
	if cmd.Path == "" {
		return nil
	}
	fixture.Background(b, cmd)
	for range 100 {
		if time.Sleep(100 * time.Millisecond); x.breakpoints(x.functions(name)...) > 1 {
			time.Sleep(time.Second) // for the rest of its probes
			return x
		}
	}
	b.Log("dlv placed no probes")
	return nil
}

func median(values []float64) float64 {
	slices.Sort(values)
	return values[len(values)/2]
}

// BenchmarkTimedCall reports what timing adds to a call, beside its peers. They
// take turns, so that the machine's moods fall on all alike.
func BenchmarkTimedCall(b *testing.B) {
	for _, mode := range []fixture.Mode{fixture.Default, fixture.Default.On("1.19")} {
		exe := fixture.Build(b, "timed", mode)
		x := launch(b, exe)
		for _, shape := range []string{"endsInBranch", "checksError", "manyReturns", "endsInCall", "endsInLoop", "defers", "frameless", "loadsPointer"} {
			b.Run(mode.Name+"/"+shape, func(b *testing.B) {
				const calls, rounds = 3000, 15
				perCall := func() float64 { return float64(x.do(b, shape, calls).Durations[0]) / calls }
				var ours, theirs, ratios []float64
				for range rounds {
					bare := perCall()
					s := x.probe(b, Options{Budget: unlimited}, "main."+shape)
					ours = append(ours, perCall()-bare)
					if timed := finish(s)[0].Latency.Total(); timed != calls {
						b.Fatalf("%d of %d calls were timed", timed, calls)
					}
					s.Close()
					detach := x.textbook("main." + shape)
					theirs = append(theirs, perCall()-bare)
					detach()
					ratios = append(ratios, ours[len(ours)-1]/theirs[len(theirs)-1])
				}
				b.ReportMetric(median(ours), "ns/op")
				b.ReportMetric(median(theirs), "textbook-ns/op")
				b.ReportMetric(median(ratios), "of-textbook")
				if mode.Go != "" {
					return
				}
				if traced := delve(b, exe, "main."+shape); traced != nil {
					var costs []float64
					for range rounds {
						costs = append(costs, float64(traced.do(b, shape, calls).Durations[0])/calls)
					}
					b.ReportMetric(median(ours)/median(costs), "of-dlv")
				}
			})
		}
	}
}

// BenchmarkBudgetTrip traces a function that is called without pause, and
// reports how long the target is slowed.
func BenchmarkBudgetTrip(b *testing.B) {
	x := launch(b, fixture.Build(b, "timed", fixture.Default))
	x.do(b, "hot", 0)
	speed := func() float64 {
		start, before := time.Now(), x.do(b, "hotCalls", 0).Counts["calls"]
		time.Sleep(50 * time.Millisecond)
		return float64(x.do(b, "hotCalls", 0).Counts["calls"]-before) / time.Since(start).Seconds()
	}
	full := median([]float64{speed(), speed(), speed(), speed(), speed()})
	start := time.Now()
	s := x.probe(b, Options{}, "main.endsInCall")
	for speed() < 0.9*full {
		if time.Since(start) > time.Minute {
			b.Fatal("the target never got its speed back")
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(full/1e6, "million-calls/s")
	b.ReportMetric(time.Since(start).Seconds(), "s-to-full-speed")
	b.ReportMetric(finish(s)[0].Cost.Seconds(), "s-of-cost")
}

// BenchmarkDetach reports how long it takes to remove over 2,000 probes.
func BenchmarkDetach(b *testing.B) {
	x := launch(b, fixture.Build(b, "timed", fixture.Default))
	funcs := x.image.Funcs()
	var functions []Function
	sites := 0
	for i := range funcs {
		if p, err := planSites(x.image.Binary, &funcs[i], needs{callees: true}); err == nil && len(p.sites) > 40 && len(p.sites) < 100 && len(functions) < MaxFunctions {
			functions, sites = append(functions, Function{Name: funcs[i].Name, Bodies: []*dwarf.Func{&funcs[i]}}), sites+len(p.sites)
		}
	}
	for b.Loop() {
		b.StopTimer()
		s := must(x.try(Options{Callees: true, Budget: unlimited}, functions...))
		b.StartTimer()
		s.Close()
	}
	b.ReportMetric(float64(sites), "sites")
}
