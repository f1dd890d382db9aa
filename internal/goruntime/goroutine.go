package goruntime

import (
	"encoding/binary"
	"fmt"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/process"
)

// Status is what the scheduler is doing with a goroutine.
type Status uint8

// The statuses that matter from outside.
const (
	Dead     Status = iota // its g waits to be reused
	Running                // it has a thread, so its saved registers are stale
	Runnable               // it is ready, or was preempted
	InSyscall
	Waiting
)

// G is a copy of the fields of a runtime.g that tell where a goroutine is. If
// two copies are equal, the goroutine may still have run in between: see
// Layout.CountsSwitches.
type G struct {
	ID       uint64
	ParentID uint64       // of the goroutine that ran the go statement; 0 before Go 1.21
	GoPC     process.Addr // just after that statement
	StartPC  process.Addr // the function that it called
	// SP and PC are where it will resume, and StackHi is the end of its stack.
	SP, PC, StackHi process.Addr
	// LR is the link register that goes with PC, on arm64. It is 0 unless the
	// function at PC has yet to save it, as when it stopped in its stack check.
	LR         process.Addr
	M          process.Addr // the runtime.m of its thread, if it is Running or InSyscall
	Status     Status
	WaitReason uint8
	// Seq is g.trackingSeq, which casgstatus increments whenever a goroutine
	// stops running. It tells apart two waits at the same sp and pc.
	Seq uint8
}

// GBytes returns how many bytes of a runtime.g DecodeG needs.
func (l *Layout) GBytes() int { return l.gBytes }

// DecodeG interprets the bytes of a runtime.g.
func (l *Layout) DecodeG(b []byte) G {
	word := func(offset uint32) process.Addr { return process.Addr(binary.LittleEndian.Uint64(b[offset:])) }
	g := G{ID: uint64(word(l.G.ID)), StartPC: word(l.G.StartPC), StackHi: word(l.G.StackHi), Seq: b[l.G.TrackingSeq]}
	g.GoPC = word(l.G.GoPC)
	if l.G.ParentID != 0 {
		g.ParentID = uint64(word(l.G.ParentID))
	}

	switch binary.LittleEndian.Uint32(b[l.G.Status:]) &^ gScanBit {
	case gRunning, gCopyStack:
		g.Status = Running
	case gRunnable, gPreempted:
		g.Status = Runnable
	case gSyscall:
		g.Status, g.M = InSyscall, word(l.G.M)
	case gWaiting, gLeaked:
		g.Status, g.WaitReason = Waiting, b[l.G.WaitReason]
		// A goroutine that works for the collector calls itself waiting, so that
		// its stack can be scanned, but keeps its thread.
		if word(l.G.M) != 0 {
			g.Status, g.WaitReason = Running, 0
		}
	default:
		return G{ID: g.ID}
	}
	if g.Status == Running {
		g.M = word(l.G.M)
		return g
	}
	g.SP, g.PC = word(l.G.SyscallSP), word(l.G.SyscallPC)
	if g.SP == 0 {
		g.SP, g.PC, g.LR = word(l.G.SchedSP), word(l.G.SchedPC), word(l.G.SchedLR)
	}
	return g
}

// CountsSwitches reports whether Seq advances each time that a goroutine stops in the
// way that g has. If so, an equal G later means that it has not run, or has run a multiple
// of 256 times. The runtime bypasses casgstatus when the collector
// preempts a goroutine, at a coroutine switch, and since Go 1.26 at a system call.
func (l *Layout) CountsSwitches(g G) bool {
	if g.Status != Waiting {
		return false
	}
	reason := l.WaitReason(g.WaitReason)
	return reason != "coroutine" && reason != "preempted"
}

// WaitReason returns the runtime's name for a G's WaitReason.
func (l *Layout) WaitReason(reason uint8) string {
	if int(reason) < len(l.waitReasons) && l.waitReasons[reason] != "" {
		return l.waitReasons[reason]
	}
	return "waiting"
}

// MaxGoroutines bounds the goroutines that probe keeps track of.
const MaxGoroutines = 2_000_000

// NewGs returns the addresses in runtime.allgs from index known onward, up to
// MaxGoroutines. The runtime only appends to that slice, and never frees a g.
func (l *Layout) NewGs(image *process.Image, known int) ([]process.Addr, error) {
	header := func() (array process.Addr, length uint64, err error) {
		var b [16]byte
		if err := image.Process.Read(image.Loaded(l.AllGs), b[:]); err != nil {
			return 0, 0, fmt.Errorf("reading runtime.allgs: %w", err)
		}
		return process.Addr(binary.LittleEndian.Uint64(b[:])), min(binary.LittleEndian.Uint64(b[8:]), MaxGoroutines), nil
	}
	array, length, err := header()
	if err != nil || length <= uint64(known) {
		return nil, err
	}
	words := make([]byte, 8*(int(length)-known))
	readErr := image.Process.Read(array+process.Addr(8*known), words)
	// If the slice moved meanwhile, the old array may already hold other data.
	if again, _, err := header(); err != nil || again != array || readErr != nil {
		return nil, err
	}
	gs := make([]process.Addr, 0, len(words)/8)
	for ; len(words) > 0; words = words[8:] {
		g := process.Addr(binary.LittleEndian.Uint64(words))
		if g == 0 {
			break // append stores the length before the element
		}
		gs = append(gs, g)
	}
	return gs, nil
}

// Target describes a process to the BPF programs. The layout is nil for a
// process whose goroutines cannot be read.
func Target(p *process.Process, l *Layout) (bpf.Target, error) {
	ns, err := p.Namespace()
	t := bpf.Target{NsDev: ns.Dev, NsIno: ns.Ino, Pid: ns.PID}
	if l != nil {
		t.TlsG = l.TLS
		t.G_stackLo, t.G_stackHi, t.G_m = l.G.StackLo, l.G.StackHi, l.G.M
		t.G_schedSp, t.G_schedPc = l.G.SchedSP, l.G.SchedPC
		t.G_syscallSp, t.G_syscallPc = l.G.SyscallSP, l.G.SyscallPC
		t.G_goid, t.G_startPc = l.G.ID, l.G.StartPC
		t.M_curg, t.M_gsignal, t.M_vdsoSp, t.M_vdsoPc = l.M.CurG, l.M.GSignal, l.M.VDSOSP, l.M.VDSOPC
	}
	return t, err
}
