package main

import (
	"math/rand"
	"sort"
	"sync"
	"time"
)

var (
	mu     sync.Mutex
	clocks = map[string]map[string]int64{}
)

// round is one wait, and when each of its children ended.
type round struct {
	mu    sync.Mutex
	began time.Time
	ends  []end
}

type end struct {
	child string
	at    time.Time
}

func (r *round) ended(child string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ends = append(r.ends, end{child, time.Now()})
}

// settle divides each instant of the wait equally among the children alive then.
func (r *round) settle(parent string) {
	sort.Slice(r.ends, func(i, j int) bool { return r.ends[i].at.Before(r.ends[j].at) })
	mu.Lock()
	defer mu.Unlock()
	if clocks[parent] == nil {
		clocks[parent] = map[string]int64{}
	}
	var each int64
	for i, e := range r.ends {
		if e.at.After(r.began) {
			each += int64(e.at.Sub(r.began)) / int64(len(r.ends)-i)
			r.began = e.at
		}
		clocks[parent][e.child] += each
		clocks[parent][""] += each
	}
}

func about(ms float64) time.Duration {
	return time.Duration(ms * (0.8 + 0.4*rand.Float64()) * float64(time.Millisecond))
}

// repeat first starts a goroutine that the job never waits for.
func repeat(job func()) {
	go bystander()
	for {
		job()
	}
}

//go:noinline
func bystander() {
	for {
		time.Sleep(about(300))
	}
}

//go:noinline
func quick(r *round) {
	time.Sleep(about(10))
	r.ended("main.quick")
}

//go:noinline
func slow(r *round) {
	time.Sleep(about(50))
	r.ended("main.slow")
}

var children = []func(*round){quick, quick, quick, quick, quick, slow, quick, quick, quick, quick, quick}

//go:noinline
func byGroup() {
	r := &round{}
	var wg sync.WaitGroup
	for _, child := range children {
		child := child
		wg.Add(1)
		go func() {
			defer wg.Done()
			child(r)
		}()
	}
	r.began = time.Now()
	wg.Wait()
	r.settle("main.byGroup")
}

// group starts all its goroutines at one function, as errgroup does.
type group struct {
	cancel func()
	wg     sync.WaitGroup
}

//go:noinline
func (g *group) Go(f func()) {
	g.wg.Add(1)
	go func() {
		defer g.done()
		f()
	}()
}

func (g *group) done() { g.wg.Done() }

//go:noinline
func (g *group) Wait() {
	g.wg.Wait()
	if g.cancel != nil {
		g.cancel()
	}
}

//go:noinline
func byErrgroup() {
	r, g := &round{}, &group{}
	for _, child := range children {
		child := child
		g.Go(func() { child(r) })
	}
	r.began = time.Now()
	g.Wait()
	r.settle("main.byErrgroup")
}

//go:noinline
func byChannel() {
	r, done := &round{}, make(chan bool, len(children))
	for _, child := range children {
		child := child
		go func() {
			child(r)
			done <- true
		}()
	}
	r.began = time.Now()
	for range children {
		<-done
	}
	r.settle("main.byChannel")
}

//go:noinline
func byGrandchild() {
	r, done := &round{}, make(chan bool)
	go func() {
		g := &group{}
		g.Go(func() { slow(r) })
		g.Wait()
		close(done)
	}()
	r.began = time.Now()
	select {
	case <-done:
	case <-never:
	}
	r.settle("main.byGrandchild")
}

//go:noinline
func spin(d time.Duration) {
	for began := time.Now(); time.Since(began) < d; {
	}
}

//go:noinline
func crunch(r *round) {
	spin(about(30))
	r.ended("main.crunch")
}

//go:noinline
func byComputing() {
	r, g := &round{}, &group{}
	g.Go(func() { crunch(r) })
	g.Go(func() { quick(r) })
	r.began = time.Now()
	g.Wait()
	r.settle("main.byComputing")
	time.Sleep(about(30))
}
