package goruntime

import (
	"reflect"

	"github.com/probe/probe/internal/disasm"
	"github.com/probe/probe/internal/dwarf"
)

// abi applies the rules of Go's calling convention, in cmd/compile/abi-internal.md, to the
// registers of one architecture.
type abi struct{ *disasm.GoABI }

func abiOf(arch string) abi { return abi{&disasm.ArchOf(arch).Go} }

// first returns the first n integer registers, or all of them if there are fewer.
func (a abi) first(n int) disasm.RegSet {
	return disasm.SetOf(a.Integers[:min(n, len(a.Integers))]...)
}

// place is where a parameter or result is passed.
type place struct {
	dwarf.Variable
	onStack  bool
	register int    // the first integer register that it takes, if it takes any
	offset   uint64 // in the stack arguments: its own, or where it may be saved
}

// assign places variables in registers where they fit, and otherwise on the
// stack from an offset. It returns the offset at which the next area starts.
func (a abi) assign(variables []dwarf.Variable, offset uint64) ([]place, uint64) {
	places := make([]place, len(variables))
	integers, floats := 0, 0
	for i, v := range variables {
		needIntegers, needFloats, fits := registersFor(v.Type)
		if fits && v.Type.Size > 0 && integers+needIntegers <= len(a.Integers) && floats+needFloats <= a.Floats {
			places[i] = place{Variable: v, register: integers}
			integers, floats = integers+needIntegers, floats+needFloats
			continue
		}
		offset = roundUp(offset, alignment(v.Type))
		places[i] = place{Variable: v, onStack: true, offset: offset}
		offset += v.Type.Size
	}
	return places, roundUp(offset, 8)
}

// assignFrame places a whole signature, and returns the size of its stack
// arguments with the area in which register parameters are saved.
func (a abi) assignFrame(sig dwarf.Signature) (params, results []place, size uint64) {
	params, size = a.assign(sig.Params, 0)
	results, size = a.assign(sig.Results, size)
	for i := range params {
		if p := &params[i]; !p.onStack {
			p.offset = roundUp(size, alignment(p.Type))
			size = p.offset + p.Type.Size
		}
	}
	return params, results, roundUp(size, 8)
}

// registersFor counts the registers that a type takes. One that contains an
// array of several elements never fits.
func registersFor(t *dwarf.VarType) (integers, floats int, fits bool) {
	if t.Size == 0 {
		return 0, 0, true
	}
	switch t.Kind {
	case reflect.Float32, reflect.Float64:
		return 0, 1, true
	case reflect.Complex64, reflect.Complex128:
		return 0, 2, true
	case reflect.Array:
		if t.Len > 1 {
			return 0, 0, false
		}
		return registersFor(t.Elem)
	case reflect.Struct:
		for _, field := range t.Fields {
			i, f, fits := registersFor(field.Type)
			if !fits {
				return 0, 0, false
			}
			integers, floats = integers+i, floats+f
		}
		return integers, floats, true
	default:
		return int(roundUp(t.Size, 8) / 8), 0, true
	}
}

// registersTaken counts the integer registers of a list of places.
func registersTaken(places []place) (n int) {
	for _, p := range places {
		if !p.onStack {
			integers, _, _ := registersFor(p.Type)
			n += integers
		}
	}
	return n
}

func alignment(t *dwarf.VarType) uint64 {
	switch t.Kind {
	case reflect.Array:
		return alignment(t.Elem)
	case reflect.Struct:
		// These two empty types are the compiler's way to ask for alignment.
		if t.Name == "sync/atomic.align64" || t.Name == "internal/runtime/atomic.align64" {
			return 8
		}
		most := uint64(1)
		for _, field := range t.Fields {
			most = max(most, alignment(field.Type))
		}
		return most
	case reflect.Complex64:
		return 4
	default:
		return min(t.Size, 8)
	}
}

func roundUp(n, multiple uint64) uint64 { return (n + multiple - 1) / multiple * multiple }
