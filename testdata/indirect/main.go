// Command indirect makes one call of each kind whose callee is not fixed. It prints
// every caller and callee that its own stacks showed, one pair on a line.
package main

import (
	"fmt"
	"runtime"
	"sync"
)

var (
	mu      sync.Mutex
	pairs   = map[[2]string]bool{}
	running sync.WaitGroup
	total   int
)

//go:noinline
func record() {
	pcs := make([]uintptr, 32)
	frames := runtime.CallersFrames(pcs[:runtime.Callers(1, pcs)])
	mu.Lock()
	defer mu.Unlock()
	for callee, more := frames.Next(); more; {
		var caller runtime.Frame
		caller, more = frames.Next()
		pairs[[2]string{caller.Function, callee.Function}] = true
		callee = caller
	}
}

func main() {
	for _, s := range []shape{square{2}, &circle{1}, &framed{circle: circle{3}}} {
		viaInterface(s)
		viaAssertion(s)
		viaTypeSwitch(s)
	}
	viaEmbeddedInterface(&labelled{solid: &cube{}})
	viaFuncType(greeterFunc(greet))
	viaClosure(makeCounter(1))
	viaMethodValue((&circle{2}).grow)
	viaField(newHooks())
	viaVariable()
	for i := range table {
		viaTable(i)
		viaSliceOfStructs(i)
	}
	viaMap("add")
	viaArgument(double)
	viaOtherArgument(halve)
	viaCapture(negate)
	viaResult()
	viaDictionary(metres(1))
	viaRange()
	deferMethod(&file{})
	deferValue(cleanUp)
	running.Add(2)
	goMethod(&worker{})
	goValue(background)
	running.Wait()
	useLiterals()
	for pair := range pairs {
		fmt.Printf("%s\t%s\n", pair[0], pair[1])
	}
}
