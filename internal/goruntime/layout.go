// Package goruntime sees the Go runtime of another process from outside: the
// layout of its structures, its goroutines and its calling convention.
//
// Nothing here is looked up by Go release. The layout comes from the runtime's
// own code and type descriptors, which stripping leaves in place.
package goruntime

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/probe/probe/internal/disasm"
	"github.com/probe/probe/internal/dwarf"
)

// ErrUnknownLayout means that the runtime is not built in a way that probe can
// confirm. Users see the errors that wrap it.
var ErrUnknownLayout = errors.New("goroutines cannot be read")

// Layout says where a build's runtime keeps what probe reads.
type Layout struct {
	AllGs dwarf.Addr // the slice runtime.allgs
	// TLS is where a thread keeps its g, from its TLS base. On arm64 it is 0 for a
	// program without cgo, which keeps g in R28 alone.
	TLS int32

	// G and M hold offsets into runtime.g and runtime.m.
	G struct {
		StackLo, StackHi, M, SchedSP, SchedPC, SyscallSP, SyscallPC uint32
		Status, ID, WaitReason, TrackingSeq, StartPC, GoPC          uint32
		SchedLR, LockedM                                            uint32
		ParentID                                                    uint32 // 0 before Go 1.21, which does not keep it
	}
	M struct{ CurG, GSignal, VDSOSP, VDSOPC, SyscallTick uint32 }

	gBytes      int // how much of a g holds all the fields above
	waitReasons []string
}

// These bound runtime.g and runtime.m, and the functions that are read, all of which
// are under 4 KB.
const (
	maxStruct      = 64 << 10
	maxRuntimeFunc = 64 << 10
)

// ReadLayout works out the layout of a Go binary's runtime. Having one also means
// that the program's functions take their arguments in registers.
func ReadLayout(bin *dwarf.Binary) (*Layout, error) {
	l := &Layout{}
	if err := l.read(bin, l.findTLS); err != nil {
		return nil, err
	}
	return l, nil
}

func (l *Layout) read(bin *dwarf.Binary, findTLS func(*dwarf.Binary) error) error {
	if bin.Go == nil {
		return fmt.Errorf("%w: this is not a Go program", ErrUnknownLayout)
	}
	if bin.HasOldPclntab() {
		release := "a release before Go 1.18"
		if minor := bin.Go.Minor(); minor > 0 && minor < dwarf.OldestGo {
			release = fmt.Sprintf("Go 1.%d", minor)
		}
		return fmt.Errorf("%w: the program was built with %s (rebuild it with Go 1.%d or later for waiting time, timed calls and requests)", ErrUnknownLayout, release, dwarf.OldestGo)
	}
	for _, find := range []func(*dwarf.Binary) error{checkTables, checkRegisterABI, l.findFields, l.findAllGs, findTLS, checkStatuses, l.findWaitReasons} {
		err := find(bin)
		switch minor := bin.Go.Minor(); {
		case err == nil:
		case minor > dwarf.NewestGo:
			return fmt.Errorf("%w: the runtime of Go 1.%d differs from those that this probe knows (%w; use a newer probe, or build with Go 1.%d)", ErrUnknownLayout, minor, err, dwarf.NewestGo)
		default:
			return fmt.Errorf("%w: the program's runtime is not as Go 1.%d to 1.%d build it (%w; use a build by one of those, without obfuscation)", ErrUnknownLayout, dwarf.OldestGo, dwarf.NewestGo, err)
		}
	}
	return nil
}

func checkTables(bin *dwarf.Binary) error {
	switch {
	case !bin.Go.HasPclntab:
		return errors.New("its function table cannot be read")
	case bin.Layout().Types == dwarf.Range{}:
		return errors.New("its type descriptors cannot be found")
	}
	return nil
}

// checkRegisterABI relies on runtime.malg having one parameter and one result. A
// caller reserves a word for the parameter in any case, and another only if
// results go on the stack, as GOEXPERIMENT=noregabi has them do on arm64.
func checkRegisterABI(bin *dwarf.Binary) error {
	for _, malg := range bin.Lookup("runtime.malg") {
		if frame, ok := bin.ArgFrame(malg); !ok || frame.Size != 8 {
			return errors.New("it does not pass arguments in registers")
		}
	}
	return nil
}

// decode returns the code of one of the runtime's functions.
func decode(bin *dwarf.Binary, name string) (*disasm.Body, error) {
	funcs := bin.Lookup(name)
	if len(funcs) == 0 {
		return nil, fmt.Errorf("no function %s", name)
	}
	if funcs[0].End-funcs[0].Entry > maxRuntimeFunc {
		return nil, fmt.Errorf("%s has more than %d bytes of code", name, maxRuntimeFunc)
	}
	body, err := disasm.Read(bin, funcs[0])
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return body, nil
}

// globalAddress returns the fixed address of an operand of the i'th instruction, or 0. On
// arm64 an access to a pair, and before Go 1.20 any access, takes the whole address from
// the instruction before.
func globalAddress(body *disasm.Body, i int, o *disasm.Operand) dwarf.Addr {
	if body.Arch == disasm.ARM64 && i > 0 && body.Insts[i-1].Op == disasm.Lea {
		if before := &body.Operations(nil, i-1)[0]; o.IsAt(before.Dst.Reg) {
			return before.A.StaticAddress() + dwarf.Addr(o.Value)
		}
	}
	return o.StaticAddress()
}

// TypeOfG returns the descriptor of runtime.g. It relies on runtime.malg loading
// that descriptor in order to allocate one.
func TypeOfG(bin *dwarf.Binary) (*dwarf.Type, error) {
	malg, err := decode(bin, "runtime.malg")
	if err != nil {
		return nil, err
	}
	for _, in := range malg.Insts {
		if in.Op != disasm.Lea || in.Ref == 0 {
			continue
		}
		if g, err := bin.Type(in.Ref); err == nil && g.Name == "runtime.g" {
			return g, nil
		}
	}
	return nil, errors.New("runtime.malg does not allocate a runtime.g")
}

func (l *Layout) findFields(bin *dwarf.Binary) error {
	g, err := TypeOfG(bin)
	if err != nil {
		return err
	}
	for _, want := range []struct {
		path   string
		size   uint64
		offset *uint32
	}{
		{"stack.lo", 8, &l.G.StackLo}, {"stack.hi", 8, &l.G.StackHi}, {"m", 8, &l.G.M},
		{"sched.sp", 8, &l.G.SchedSP}, {"sched.pc", 8, &l.G.SchedPC}, {"sched.lr", 8, &l.G.SchedLR},
		{"syscallsp", 8, &l.G.SyscallSP}, {"syscallpc", 8, &l.G.SyscallPC},
		{"atomicstatus", 4, &l.G.Status}, {"goid", 8, &l.G.ID}, {"waitreason", 1, &l.G.WaitReason},
		{"trackingSeq", 1, &l.G.TrackingSeq}, {"startpc", 8, &l.G.StartPC},
		{"lockedm", 8, &l.G.LockedM}, {"gopc", 8, &l.G.GoPC}, {"parentGoid", 8, &l.G.ParentID},
		{"m.curg", 8, &l.M.CurG}, {"m.gsignal", 8, &l.M.GSignal},
		{"m.vdsoSP", 8, &l.M.VDSOSP}, {"m.vdsoPC", 8, &l.M.VDSOPC}, {"m.syscalltick", 4, &l.M.SyscallTick},
	} {
		offset, size, err := field(bin, g, want.path)
		if err != nil && want.offset == &l.G.ParentID {
			continue
		}
		if err != nil {
			return fmt.Errorf("g.%s: %w", want.path, err)
		}
		if size != want.size || offset > maxStruct {
			return fmt.Errorf("g.%s has %d bytes at offset %d, where %d bytes were expected", want.path, size, offset, want.size)
		}
		*want.offset = uint32(offset)
		if !strings.HasPrefix(want.path, "m.") {
			l.gBytes = max(l.gBytes, int(offset+size))
		}
	}
	// The BPF programs rely on this to recognise a g on arm64.
	if offset, _, err := field(bin, g, "m.g0"); err != nil || offset != 0 {
		return errors.New("runtime.m does not start with g0")
	}
	return nil
}

// field follows a dotted path from a struct. The offset counts from the last
// pointer on the way.
func field(bin *dwarf.Binary, t *dwarf.Type, path string) (offset, size uint64, err error) {
	for name := range strings.SplitSeq(path, ".") {
		if t.Kind == reflect.Pointer {
			offset = 0
			if t, err = t.Elem(); err != nil {
				return 0, 0, err
			}
		}
		fields, err := t.Fields()
		if err != nil {
			return 0, 0, err
		}
		i := slices.IndexFunc(fields, func(f dwarf.Field) bool { return f.Name == name })
		if i < 0 {
			return 0, 0, fmt.Errorf("%.80q has no field %s", t.Name, name)
		}
		offset += fields[i].Offset
		if t, err = bin.Type(fields[i].Type); err != nil {
			return 0, 0, err
		}
	}
	return offset, t.Size, nil
}

// findAllGs relies on runtime.allgadd appending to allgs: the only three
// adjacent global words that it stores to are that slice's header.
func (l *Layout) findAllGs(bin *dwarf.Binary) error {
	allgadd, err := decode(bin, "runtime.allgadd")
	if err != nil {
		return err
	}
	stored := map[dwarf.Addr]bool{}
	for i := range allgadd.Insts {
		for _, op := range allgadd.Operations(nil, i) {
			if addr := globalAddress(allgadd, i, &op.Dst); addr != 0 && op.Verb == disasm.Move && op.Dst.Size == 8 {
				stored[addr] = true
			}
		}
	}
	found := 0
	for addr := range stored {
		if stored[addr+8] && stored[addr+16] {
			l.AllGs = addr
			found++
		}
	}
	if found != 1 {
		return fmt.Errorf("runtime.allgadd stores to %d slices, not one", found)
	}
	return nil
}
