package goruntime

import (
	"errors"
	"slices"

	"github.com/probe/probe/internal/disasm"
	"github.com/probe/probe/internal/dwarf"
)

// The values of g.atomicstatus, from runtime/runtime2.go.
const (
	gRunnable, gRunning, gSyscall, gWaiting = 1, 2, 3, 4
	gCopyStack, gPreempted, gLeaked         = 8, 9, 10
	gScanBit                                = 0x1000
)

// checkStatuses compares those values with the names that tracebacks give them.
func checkStatuses(bin *dwarf.Binary) error {
	names := headerTable(bin, func(names []string) bool {
		return len(names) > gPreempted && names[gRunnable] == "runnable" && names[gRunning] == "running" && names[gSyscall] == "syscall" &&
			names[gWaiting] == "waiting" && names[gCopyStack] == "copystack" && names[gPreempted] == "preempted"
	})
	if names == nil {
		return errors.New("it numbers the states of a goroutine in another way")
	}
	return nil
}

func (l *Layout) findWaitReasons(bin *dwarf.Binary) error {
	l.waitReasons = headerTable(bin, func(names []string) bool { return slices.Contains(names, "IO wait") && names[0] == "" })
	if l.waitReasons == nil {
		return errors.New("runtime.goroutineheader uses no table of wait reasons")
	}
	return nil
}

// headerTable returns the first array of strings that runtime.goroutineheader uses
// and that is wanted, or nil.
func headerTable(bin *dwarf.Binary, wanted func([]string) bool) []string {
	const maxTried = 256
	// Without optimisation, waitReason.String is not inlined into its caller.
	for _, name := range []string{"runtime.goroutineheader", "runtime.waitReason.String"} {
		code, err := decode(bin, name)
		if err != nil {
			continue
		}
		addresses := slices.DeleteFunc(code.Insts, func(in disasm.Inst) bool { return in.Op != disasm.Lea || in.Ref == 0 })
		for _, in := range addresses[:min(len(addresses), maxTried)] {
			if table := shortStrings(bin, in.Ref); wanted(table) {
				return table
			}
		}
	}
	return nil
}

// shortStrings reads an array of Go strings, up to the first that is not one.
func shortStrings(bin *dwarf.Binary, at dwarf.Addr) []string {
	const maxCount, maxLength = 256, 64
	var table []string
	for ; len(table) < maxCount; at += 16 {
		data, hasData := bin.Pointer(at)
		length, hasLength := bin.Pointer(at + 8)
		if !hasData || !hasLength || length > maxLength {
			break
		}
		text := bin.Bytes(data, int(length))
		if len(text) != int(length) {
			break
		}
		table = append(table, string(text))
	}
	return table
}
