package sampler

import (
	"io"
	"slices"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/disasm"
	"github.com/probe/probe/internal/fixture"
	"github.com/probe/probe/internal/process"
)

// probeFirst places a uprobe of which the sampler is told nothing, as another process
// would, on a function's first instruction of a class.
func probeFirst(t *testing.T, image *process.Image, function string, op disasm.Op) (disasm.Inst, io.Closer) {
	f := image.Lookup(function)[0]
	insts := must(disasm.DecodeFor(image.Arch, nil, image.Code(f), f.Entry))
	in := insts[slices.IndexFunc(insts, func(in disasm.Inst) bool { return in.Op == op })]
	program := must(ebpf.NewProgram(&ebpf.ProgramSpec{
		Type: ebpf.Kprobe, License: "Dual MIT/GPL", Instructions: asm.Instructions{asm.Mov.Imm(asm.R0, 0), asm.Return()},
	}))
	defer program.Close()
	offset, _ := image.Offset(in.Addr)
	probe := must(must(link.OpenExecutable(image.Path)).Uprobe("", program, &link.UprobeOptions{Address: uint64(offset), PID: image.Process.PID}))
	t.Cleanup(func() { _ = probe.Close() })
	return in, probe
}

// A round of these loops takes a few nanoseconds, and a trap hundreds. So nearly all
// of the time is the probe's.
func TestTheCostOfProbesIsNotTheTargets(t *testing.T) {
	fixture.NeedKernel(t)
	t.Parallel()
	inGo, inC := fixture.Build(t, "stacks", fixture.Default), fixture.BuildNative(t, "spinc")
	for _, c := range []struct {
		name, exe, function, loop string
		op                        disasm.Op
	}{
		{"emulated call", inGo, "main.framed", "main.callsLeaves", disasm.Call},
		{"return", inGo, "main.framed", "main.callsLeaves", disasm.Ret},
		{"call in C", inC, "spin", "spin", disasm.Call},
	} {
		t.Run(c.name, func(t *testing.T) {
			pid := fixture.Start(t, c.exe, "leaf").PID
			in, probe := probeFirst(t, open(t, pid), c.function, c.op)
			s := start(t, pid, MaxHz, 199)
			const samples = 500
			fixture.Eventually(t, "samples are taken", func() bool { return must(s.Stats()).Taken > samples })
			p, taken := must(s.Flush()), must(s.Stats()).Taken
			after := p.Filter(func(s *callgraph.Sample) bool {
				stack := p.Stacks[s.Stack]
				return in.Target != 0 && p.Frames[stack[len(stack)-1]].Address == uint64(in.Target)
			})
			cpu, wall := count(p, callgraph.CPU, c.loop), threadsIn(p, c.loop)
			if t.Logf("%d of %d CPU samples, and %.2f of the wall time", cpu, taken, wall); cpu > taken/4 || wall > 0.4 || count(after, callgraph.CPU) > taken/50 {
				logStacks(t, p, callgraph.CPU)
				t.Errorf("that is the probe's cost; %d samples are where its trap ends", count(after, callgraph.CPU))
			}

			_ = probe.Close()
			must(s.Flush())
			before := must(s.Stats()).Taken
			fixture.Eventually(t, "more are taken", func() bool { return must(s.Stats()).Taken > before+samples/2 })
			if kept := count(must(s.Flush()), callgraph.CPU); kept < samples/2 {
				t.Errorf("without the probe, only %d of %d samples are kept", kept, samples/2)
			}
		})
	}
}
