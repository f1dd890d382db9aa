package main

import (
	"encoding/json"
	"fmt"
	"go/format"
	"regexp"
	"runtime"
	"strconv"
	"sync/atomic"
	"time"
)

func init() {
	workloads["grow"] = func(n int) { together(n, func(i int) { large(i) }) }
	workloads["sleep"] = func(n int) { together(n, func(int) { sleeper() }) }
	workloads["fail"] = fail
	workloads["fib"] = func(n int) { fib(n) }
	workloads["forms"] = forms
	workloads["threads"] = func(n int) {
		together(n, func(i int) {
			runtime.LockOSThread() // so that each takes a thread of its own
			sleeper()
		})
	}
	workloads["block"] = func(n int) {
		for i := 0; i < n; i++ {
			arrived := make(chan bool)
			go blocker(arrived)
			<-arrived
		}
	}
	workloads["churn"] = func(n int) {
		for i := 0; i < n; i++ {
			go churn()
		}
	}
	workloads["churned"] = func(int) { answer.Counts["rounds"] = atomic.LoadInt64(&churned) }
	workloads["library"] = library
}

// large needs more stack than a goroutine starts with, so its prologue runs twice.
//
//go:noinline
func large(i int) byte {
	var ballast [40 << 10]byte
	ballast[i%len(ballast)] = 1
	return deeper(ballast[:], 20)
}

// deeper moves the stack again while large is on it.
//
//go:noinline
func deeper(b []byte, depth int) byte {
	var ballast [8 << 10]byte
	if copy(ballast[:], b); depth == 0 {
		return ballast[0]
	}
	return deeper(ballast[:], depth-1)
}

//go:noinline
func sleeper() { time.Sleep(10 * time.Millisecond) }

//go:noinline
func blocker(arrived chan bool) {
	arrived <- true
	select {}
}

//go:noinline
func risky(i int, p *int) int {
	count("began")
	switch i % 5 {
	case 0:
		panic("planned")
	case 1:
		runtime.Goexit()
	case 2:
		p = nil
	}
	return *p + 1 // a fault here comes after the last branch
}

//go:noinline
func recovers(i int) {
	defer func() { recover() }()
	risky(i, &i)
	count("returned")
}

// fail leaves risky's calls behind on goroutines that end, on goroutines that
// call it again, and on goroutines that go on to wait.
func fail(n int) {
	together(n, recovers)
	for i := 0; i < n; i++ {
		if i%5 != 1 {
			recovers(i)
		}
	}
	for i := 0; i < 7; i++ {
		recovered := make(chan bool)
		go func() {
			recovers(0)
			blocker(recovered)
		}()
		<-recovered
	}
	time.Sleep(20 * time.Millisecond) // for the goroutines above to end or park
}

//go:noinline
func fib(n int) int {
	count("fib")
	if n < 2 {
		return n
	}
	return fib(n-1) + fib(n-2)
}

//go:noinline
func generic[T any](v T) T {
	count("main.generic")
	return v
}

type shape interface{ Area() int }

type square struct{ side, unused int }

//go:noinline
func (s square) Area() int {
	count("main.square.Area")
	return s.side * s.side
}

type circle struct{ radius int }

//go:noinline
func (c *circle) Area() int {
	count("main.(*circle).Area")
	return 3 * c.radius * c.radius
}

// framed's Area is a wrapper that leaves by a jump to circle's.
type framed struct {
	width int
	circle
}

// fromAssembly has an ABI wrapper of the same name.
//
//go:noinline
func fromAssembly() { count("main.fromAssembly") }

func assembly()

//go:noinline
func makeClosure(name string) func() { return func() { count(name) } }

var shapes = []shape{square{2, 0}, &circle{1}, &framed{}}

func forms(n int) {
	closure := makeClosure("main.makeClosure.func1")
	for i := 0; i < n; i++ {
		generic(i)
		generic("text")
		generic(&i)
		for _, s := range shapes {
			s.Area()
		}
		square{}.Area()
		closure()
		assembly()
		fromAssembly()
	}
}

var churned int64

type tree struct{ left, right *tree }

//go:noinline
func build(depth int) *tree {
	if depth == 0 {
		return nil
	}
	var ballast [512]byte
	runtime.KeepAlive(&ballast)
	return &tree{build(depth - 1), build(depth / 8)}
}

// churn grows new stacks and makes garbage without pause.
func churn() {
	for {
		together(1, func(int) { build(64) })
		atomic.AddInt64(&churned, 1)
	}
}

// library runs a wide range of the standard library, with and without errors.
func library(n int) {
	for i := 0; i < n; i++ {
		for _, text := range []string{`{"a":[1,2.5e3,"x\u00e9",null,true],"b":{}}`, `{"a":[1,}`, `17`, `(a|b)*c{2,3}[^\d]`, `a(`, "package p\nfunc f(a int) {for range 3 {g(a+1)}}"} {
			var v interface{}
			if json.Unmarshal([]byte(text), &v) == nil {
				json.MarshalIndent(v, "", " ")
			}
			strconv.ParseFloat(text, 64)
			strconv.Atoi(text)
			if re, err := regexp.Compile(text); err == nil {
				re.FindAllString("abccx 17", -1)
			}
			format.Source([]byte(text))
			_ = fmt.Sprintf("%q %8.3f %v %x", text, 2.5, v, i)
		}
	}
}
