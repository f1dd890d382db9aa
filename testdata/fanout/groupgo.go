//go:build go1.25

package main

import (
	"sync"
	"time"
)

func init() { jobs = append(jobs, byGroupGo) }

//go:noinline
func byGroupGo() {
	r := &round{}
	var wg sync.WaitGroup
	for _, child := range children {
		wg.Go(func() { child(r) })
	}
	r.began = time.Now()
	wg.Wait()
	r.settle("main.byGroupGo")
}
