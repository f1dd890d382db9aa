//go:build go1.23

// Command decoys makes indirect calls of many kinds, each from a function of its
// own, and prints "CALLER CALLEE" for each as runtime.Callers sees it. Every
// callee has a decoy of the same type, which only useDecoys calls. It imports
// little, so that its source is quick to analyse.
package main

import (
	"runtime"
	"sync/atomic"

	"example.com/fixtures/decoys/relay"
)

// seen prints the function that calls it, after that function's caller.
//
//go:noinline
func seen() {
	var pcs [8]uintptr
	frames := runtime.CallersFrames(pcs[:runtime.Callers(2, pcs[:])])
	callee, _ := frames.Next()
	caller, _ := frames.Next()
	println(caller.Function, callee.Function)
}

type speaker interface{ speak() }

type loudSpeaker interface {
	speaker
	shout()
}

type (
	dog    struct{ a, b int }
	cat    struct{ a, b int }
	cow    struct{ a, b int }
	owl    struct{ a, b int }
	fox    struct{ a, b int }
	hen    struct{ a, b int }
	ram    struct{ a, b int }
	bee    struct{ a, b int }
	elk    struct{ a, b int }
	decoy  struct{ a, b int }
	echo   func()
	barn   struct{ speaker }
	kennel struct {
		name string
		*fox
	}
	box[T any] struct{ item T }
)

func (dog) speak()     { seen() }
func (*cat) speak()    { seen() }
func (cow) speak()     { seen() }
func (cow) shout()     {}
func (owl) speak()     { seen() }
func (*fox) speak()    { seen() }
func (hen) speak()     { seen() }
func (ram) speak()     { seen() }
func (bee) speak()     { seen() }
func (bee) Take(int)   { seen() }
func (elk) speak()     { seen() }
func (e echo) speak()  { seen(); e() }
func (*box[T]) speak() { seen() }
func (decoy) speak()   { seen() }
func (decoy) shout()   {}
func (decoy) Take(int) { seen() }

func inField()    { seen() }
func inMap()      { seen() }
func inGlobal()   { seen() }
func inChannel()  { seen() }
func inRange()    { seen() }
func inOpen()     { seen() }
func adapted()    { seen() }
func deferred()   { seen() }
func started()    { seen(); done <- true }
func visited(int) { seen() }

func decoyFunc()               { seen() }
func decoyVisit(int)           { seen() }
func decoyLoop(func(int) bool) { seen() }

type (
	hooks  struct{ before, after func() }
	action func()
	job    func()
	task   func()
	chore  func()
)

var (
	done   = make(chan bool)
	global = inGlobal
	held   atomic.Value
)

//go:noinline
func viaInterface(s speaker) { s.speak() }

//go:noinline
func viaEmbeddedInterface(s loudSpeaker) { s.speak() }

//go:noinline
func viaInterfaceInStruct(s speaker) { s.speak() }

//go:noinline
func viaPromotedMethod(s speaker) { s.speak() }

//go:noinline
func viaFuncAdapter(s speaker) { s.speak() }

//go:noinline
func viaGenericType(s speaker) { s.speak() }

//go:noinline
func viaTypeParameter[S speaker](s S) { s.speak() }

//go:noinline
func viaMethodValue(f func()) { f() }

//go:noinline
func viaMethodExpression(f func(hen)) { f(hen{}) }

//go:noinline
func viaClosure(f func()) { f() }

//go:noinline
func viaField(h *hooks) { h.before() }

//go:noinline
func viaMap(m map[string]action) { m["a"]() }

//go:noinline
func viaGlobal() { global() }

//go:noinline
func viaChannel(c chan job) { (<-c)() }

//go:noinline
func viaChannelRange(c chan task) {
	for f := range c {
		f()
	}
}

//go:noinline
func viaOpenChannel(c chan chore) {
	if f, ok := <-c; ok {
		f()
	}
}

//go:noinline
func viaDefer(f func()) { defer f() }

//go:noinline
func viaGo(f func()) {
	go f()
	<-done
}

//go:noinline
func viaRange(numbers func(func(int) bool)) {
	for range numbers {
		seen()
	}
}

//go:noinline
func count(yield func(int) bool) {
	seen()
	yield(1)
}

//go:noinline
func viaAtomicValue(s speaker) { s.speak() }

//go:noinline
func useDecoys(s loudSpeaker, sink relay.Sink, h *hooks, visit func(int), loop func(func(int) bool)) {
	s.speak()
	sink.Take(1)
	h.after()
	visit(1)
	loop(nil)
}

func main() {
	viaInterface(dog{})
	viaInterface(&cat{})
	viaEmbeddedInterface(cow{})
	viaInterfaceInStruct(barn{owl{}})
	viaPromotedMethod(kennel{fox: &fox{}})
	viaFuncAdapter(echo(adapted))
	viaGenericType(&box[int]{})
	viaTypeParameter(ram{})
	viaMethodValue(bee{}.speak)
	viaMethodExpression(hen.speak)
	viaClosure(func() { seen() })
	h := &hooks{before: inField, after: decoyFunc}
	viaField(h)
	viaMap(map[string]action{"a": inMap})
	viaGlobal()
	jobs := make(chan job, 1)
	jobs <- inChannel
	viaChannel(jobs)
	tasks, chores := make(chan task, 1), make(chan chore, 1)
	tasks <- inRange
	close(tasks)
	viaChannelRange(tasks)
	chores <- inOpen
	viaOpenChannel(chores)
	viaDefer(deferred)
	viaGo(started)
	viaRange(count)
	held.Store(elk{})
	viaAtomicValue(held.Load().(speaker))
	relay.Send(bee{}, 1)
	relay.Each([]int{1}, visited)
	useDecoys(decoy{}, decoy{}, h, decoyVisit, decoyLoop)
}
