// Symbols prints, as JSON, what the runtime and the kernel say of its own stacks
// and types. Addresses are given as offsets in the executable.
package main

import (
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"runtime"
	"strings"
	"unsafe"

	lib "example.com/fixtures/symbols/lib.v2"
)

type frame struct {
	Offset         uintptr
	Function, File string
	Line           int
	Inlined        bool
}

type field struct {
	Name         string
	Offset, Type uintptr
}

type descriptor struct {
	Offset     uintptr
	Name, Elem string
	Kind       reflect.Kind
	Size       uintptr
	Fields     []field
}

var truth struct {
	Version   string
	Stacks    [][]frame
	Types     []descriptor
	FrameSize uintptr // of descend
}

func offset(address uintptr) uintptr {
	maps, err := os.ReadFile("/proc/self/maps")
	if err != nil {
		panic(err)
	}
	for _, line := range strings.Split(string(maps), "\n") {
		var start, end, offset uintptr
		var rights string
		if _, err := fmt.Sscanf(line, "%x-%x %s %x", &start, &end, &rights, &offset); err == nil && start <= address && address < end {
			return address - start + offset
		}
	}
	panic("unmapped address")
}

//go:noinline
func capture() {
	pcs := make([]uintptr, 64)
	frames := runtime.CallersFrames(pcs[:runtime.Callers(1, pcs)])
	var stack []frame
	for more := true; more; {
		var f runtime.Frame
		f, more = frames.Next()
		stack = append(stack, frame{offset(f.PC), f.Function, f.File, f.Line, f.Func == nil})
	}
	truth.Stacks = append(truth.Stacks, stack)
}

func inner() {
	capture()
}

func middle() {
	inner()
}

//go:noinline
func outer(f func()) {
	middle()
	lib.Apply(f)
}

type shape interface{ Draw() }

type square struct{ width, height int }

func (square) Draw() { inner() }

//go:noinline
func generic[T any](value T, f func()) T {
	f()
	return value
}

//go:noinline
func signal(done chan struct{}) {
	defer close(done)
	middle()
}

var locals [2]uintptr

//go:noinline
func descend(depth int) {
	var local [100]byte
	if depth > 0 {
		descend(depth - 1)
	} else {
		capture()
	}
	// The stack may have moved during capture, but does not after it.
	locals[depth] = uintptr(unsafe.Pointer(&local))
}

type record struct {
	flag bool
	square
	Name   string `json:"name"`
	next   *record
	counts map[string][]uint16
	done   chan [3]float32
}

func describe(t reflect.Type) uintptr {
	d := descriptor{Offset: offset(reflect.ValueOf(t).Pointer()), Name: t.String(), Kind: t.Kind(), Size: t.Size()}
	switch t.Kind() {
	case reflect.Struct:
		for i := 0; i < t.NumField(); i++ {
			f := t.Field(i)
			d.Fields = append(d.Fields, field{f.Name, f.Offset, describe(f.Type)})
		}
	case reflect.Array, reflect.Chan, reflect.Map, reflect.Slice:
		describe(t.Elem())
		fallthrough
	case reflect.Pointer:
		d.Elem = t.Elem().String()
	}
	truth.Types = append(truth.Types, d)
	return d.Offset
}

var drawn shape = &square{}

func main() {
	outer(func() { middle() })
	drawn.Draw()
	outer(drawn.Draw)
	generic(1, inner)
	generic("", inner)
	new(lib.Box[map[string][]lib.Box[int]]).Visit(middle)
	done := make(chan struct{})
	go signal(done)
	<-done
	descend(1)
	truth.FrameSize = locals[1] - locals[0]
	describe(reflect.TypeOf(record{}))
	truth.Version = runtime.Version()
	if err := json.NewEncoder(os.Stdout).Encode(truth); err != nil {
		panic(err)
	}
}
