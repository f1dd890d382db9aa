// Command calls makes one call of each kind. A comment "calls CALLER KIND CALLEE"
// states an edge on its line that the binary and the source both show.
// Names leave out "main." and type arguments.
package main

import (
	"fmt"
	"os"
	"sync"

	ledger "example.com/fixtures/calls/ledger.v2"
)

var (
	total int
	mu    sync.Mutex
	hook  func()
)

var greet = func() {
	leaf(0)
}

func init() {
	leaf(1) // calls init.0 direct leaf
}

//go:noinline
func leaf(n int) { total += n }

//go:noinline
func idle() { total++ }

func outerInlined(n int) {
	innerInlined(n + 1) // calls outerInlined inline innerInlined
}

func innerInlined(n int) {
	leaf(n) // calls innerInlined direct leaf
}

//go:noinline
func recurse(n int) {
	if n > 0 {
		recurse(n - 1) // calls recurse direct recurse
	}
}

//go:noinline
func spawn(n int) {
	go idle()   // calls spawn go idle
	go leaf(n)  // calls spawn go leaf
	go func() { // calls spawn go spawn.func1
		recurse(n) // calls spawn.func1 direct recurse
	}()
	go apply( // calls spawn go apply
		leaf,
		n,
	)
}

//go:noinline
func spawnInLoop(n int, done chan<- int) {
	for i := 0; i < n; i++ {
		go func(i int) { // calls spawnInLoop go spawnInLoop.func1
			done <- i
		}(i)
	}
}

//go:noinline
func start(f func()) func() { return hook }

// deferResult defers no function that it mentions.
//
//go:noinline
func deferResult(f func()) func() {
	defer start(idle)()
	defer f()
	return idle
}

//go:noinline
func spawnVariable(f func()) {
	hook = idle
	go f()
}

//go:noinline
func apply(f func(int), n int) { f(n) }

//go:noinline
func deferOpenCoded(n int) {
	defer idle() // calls deferOpenCoded defer idle
	if n > 1 {
		defer leaf(n) // calls deferOpenCoded defer leaf
	}
	defer func() { // calls deferOpenCoded defer deferOpenCoded.func1
		recurse(n) // calls deferOpenCoded.func1 direct recurse
	}()
	spawn(n) // calls deferOpenCoded direct spawn
}

//go:noinline
func deferInLoop(n int) {
	mu.Lock()
	defer mu.Unlock() // calls deferInLoop defer sync.(*Mutex).Unlock
	for i := 0; i < n; i++ {
		defer leaf(i) // calls deferInLoop defer leaf
	}
}

//go:noinline
func deferVariable(f func()) {
	hook = idle
	defer f()
	total++
}

//go:noinline
func nest(n int) func() func() {
	return func() func() {
		leaf(n) // calls nest.func1 direct leaf
		return func() {
			recurse(n)
		}
	}
}

type shape interface {
	area() int
	sides() int
}

type square struct{ w, h int }

//go:noinline
func (s square) area() int { return s.w * s.h }

//go:noinline
func (s square) sides() int { return 4 }

// tile has its methods only by promotion.
type tile struct {
	colour string
	*circle
}

type circle struct{ r int }

//go:noinline
func (c *circle) area() int { return 3 * c.r * c.r }

//go:noinline
func (c *circle) sides() int { return 0 }

// plot has one of the methods of a shape, so no call of a shape reaches it.
type plot struct{ size int }

//go:noinline
func (p *plot) area() int { return p.size }

// unlinked is a shape that the program never makes.
type unlinked struct{}

func (unlinked) area() int  { return 0 }
func (unlinked) sides() int { return 0 }

var _ shape = unlinked{}

//go:noinline
func measure(s shape) int {
	return s.area() // calls measure interface square.area, measure interface (*circle).area
}

//go:noinline
func largest[T int | string](a, b T) T {
	idle() // calls largest direct idle
	if a > b {
		return a
	}
	return b
}

type stack[T any] struct{ items []T }

//go:noinline
func (s *stack[T]) push(item T) {
	s.items = append(s.items, item)
	leaf(len(s.items)) // calls (*stack).push direct leaf
}

//go:noinline
func useInts(n int) int {
	new(stack[int]).push(n) // calls useInts direct (*stack).push
	return largest(n, 2)    // calls useInts direct largest
}

//go:noinline
func useStrings(s string) string {
	return largest(s, "b") // calls useStrings direct largest
}

func main() {
	n := len(os.Args)
	outerInlined(n) // calls main inline outerInlined
	greet()
	deferOpenCoded(n) // calls main direct deferOpenCoded
	deferInLoop(n)
	deferVariable(idle)
	spawnVariable(idle)
	spawnInLoop(n, make(chan int))
	deferResult(idle)
	nest(n)()()
	tagged()
	book := &ledger.Book{}
	book.Post(n) // calls main direct example.com/fixtures/calls/ledger%2ev2.(*Book).Post
	apply(book.Post, n)
	total += measure(square{n, n}) + measure(tile{circle: &circle{n}}) + (&plot{n}).area()
	fmt.Println(total, useInts(n), useStrings(os.Args[0]))
}
