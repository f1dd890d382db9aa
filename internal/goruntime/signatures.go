package goruntime

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/probe/probe/internal/dwarf"
)

// Signatures knows where the functions of a binary take their arguments and
// leave their results. It reads on demand, and is not safe for concurrent use.
type Signatures struct {
	abi
	bin     *dwarf.Binary
	reader  *dwarf.SignatureReader
	methods map[dwarf.Addr]*dwarf.Type // nil until needed
	proved  map[dwarf.Addr]resultFacts
}

// NewSignatures returns the Signatures of a Go binary.
func NewSignatures(bin *dwarf.Binary) *Signatures {
	return &Signatures{abi: abiOf(bin.Arch), bin: bin, reader: bin.SignatureReader(), proved: map[dwarf.Addr]resultFacts{}}
}

// ErrorSlot is where a function's error result is at a ret.
type ErrorSlot struct {
	// Register indexes the integer registers of the ABI, for the itab word. The
	// data word is in the next. It is -1 if the error is on the stack.
	Register    int
	StackOffset int // from the start of the stack arguments
}

// ErrorResult returns where f leaves its last result, if that has the type error.
// It reports false as well if that cannot be established.
func (s *Signatures) ErrorResult(f *dwarf.Func) (ErrorSlot, bool) {
	call, err := s.convention(f)
	if err != nil || call.resultMissing {
		return s.ErrorResultWithoutDWARF(f)
	}
	if len(call.results) == 0 {
		return ErrorSlot{}, false
	}
	switch last := call.results[len(call.results)-1]; {
	case !last.Type.IsError():
		return ErrorSlot{}, false
	case last.onStack:
		return ErrorSlot{Register: -1, StackOffset: int(last.offset)}, call.confirmed
	default:
		return ErrorSlot{Register: last.register}, true
	}
}

// ErrorResultWithoutDWARF is ErrorResult from type descriptors and machine code
// alone. It takes little memory and works on stripped binaries, but misses the
// functions for which those hold no proof.
//
// Machine code shows that the last two integer registers of the results are an
// error. It cannot show that they are a struct's last field, or that a float or a
// result on the stack is declared after them. Such an error is reported too.
func (s *Signatures) ErrorResultWithoutDWARF(f *dwarf.Func) (ErrorSlot, bool) {
	if s.checkConvention(f) != nil {
		return ErrorSlot{}, false
	}
	r := s.resultsOf(f)
	if !r.endsInError {
		return ErrorSlot{}, false
	}
	return ErrorSlot{Register: r.atMost - 2}, true
}

// convention is where one function's parameters and results are passed.
type convention struct {
	params, results []place
	// confirmed means that the runtime's tables agree. If not, DWARF has left out
	// a parameter, and only the results in registers have known places.
	confirmed bool
	// resultMissing means that the code returns more than DWARF lists, as when
	// a result without a name is returned from a loop over a func.
	resultMissing bool
}

func (s *Signatures) checkConvention(f *dwarf.Func) error {
	// A function that hands its arguments to C takes them on the stack.
	if f.Flags&(dwarf.FuncAssembly|dwarf.FuncNative|dwarf.FuncABIWrapper) != 0 ||
		strings.Contains(f.Name, "._Cfunc_") || strings.Contains(f.Name, "._C2func_") {
		return fmt.Errorf("%s does not follow Go's register calling convention; trace its caller instead", f.Name)
	}
	return nil
}

const dictionaryName = ".dict"

func (s *Signatures) convention(f *dwarf.Func) (convention, error) {
	if err := s.checkConvention(f); err != nil {
		return convention{}, err
	}
	sig, err := s.reader.Read(f)
	if errors.Is(err, dwarf.ErrNoDWARF) {
		return convention{}, fmt.Errorf("the types of arguments are unknown, as the program has %w; rebuild it without -w and -s in -ldflags", err)
	} else if err != nil {
		return convention{}, fmt.Errorf("reading the signature of %s: %w", f.Name, err)
	}
	if name := dwarf.ParseName(f.Name); name.Generic && name.Closure == "" && f.Flags&dwarf.FuncWrapper == 0 {
		sig.Params = slices.DeleteFunc(sig.Params, func(v dwarf.Variable) bool { return v.Name == dictionaryName })
		at := 0
		if name.Receiver != "" && s.bin.DictionaryFollowsReceiver() {
			at = min(1, len(sig.Params))
		}
		sig.Params = slices.Insert(sig.Params, at, dwarf.Variable{Name: dictionaryName, Type: &dwarf.VarType{Kind: reflect.UnsafePointer, Size: 8}})
	}
	params, results, size := s.assignFrame(sig)
	return convention{params, results, s.confirms(f, params, size), s.resultsOf(f).atLeast > registersTaken(results)}, nil
}

// confirms compares the places of parameters with the runtime's own record.
func (s *Signatures) confirms(f *dwarf.Func, params []place, size uint64) bool {
	frame, ok := s.bin.ArgFrame(f)
	if !ok || uint64(frame.Size) != size {
		return false
	}
	if strings.Contains(f.Name, "[") && len(params) > 0 {
		params = params[1:]
	}
	if len(frame.Offsets) > len(params) || frame.Complete && size > 0 && len(frame.Offsets) < len(params) {
		return false
	}
	for i, offset := range frame.Offsets {
		if offset >= 0 && uint64(offset) != params[i].offset {
			return false
		}
	}
	return true
}
