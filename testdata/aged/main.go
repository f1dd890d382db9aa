// Aged is written for releases of Go before 1.18. It prints its own stacks as
// testdata/symbols does. With an argument, it then computes until its input ends.
package main

import (
	"encoding/json"
	"fmt"
	"io"
	"io/ioutil"
	"os"
	"runtime"
	"strings"
	"unsafe"
)

type frame struct {
	Offset         uintptr
	Function, File string
	Line           int
	Inlined        bool
}

var truth struct {
	Version   string
	Stacks    [][]frame
	FrameSize uintptr // of descend
}

func offset(address uintptr) uintptr {
	maps, _ := ioutil.ReadFile("/proc/self/maps")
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

func inner() { capture() }

func middle() { inner() }

type shape interface{ Draw() }

type square struct{ width, height int }

//go:noinline
func (square) Draw() { middle() }

var (
	drawn  shape = &square{}
	locals [2]uintptr
	total  int
)

//go:noinline
func descend(depth int) {
	var local [100]byte
	if depth > 0 {
		descend(depth - 1)
	} else {
		capture()
	}
	locals[depth] = uintptr(unsafe.Pointer(&local))
}

//go:noinline
func grind(n int) (sum int) {
	for i := 1; i < n; i++ {
		sum += n % i
	}
	return sum
}

//go:noinline
func serve() {
	for {
		total += grind(1 << 20)
		runtime.Gosched() // before Go 1.14, nothing else would let the collector run
	}
}

func main() {
	middle()
	drawn.Draw()
	func() {
		defer drawn.Draw()
		middle()
	}()
	descend(1)
	truth.Version, truth.FrameSize = runtime.Version(), locals[1]-locals[0]
	if err := json.NewEncoder(os.Stdout).Encode(truth); err != nil {
		panic(err)
	}
	if len(os.Args) > 1 {
		go serve()
		_, _ = io.Copy(ioutil.Discard, os.Stdin)
	}
}
