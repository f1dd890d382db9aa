package main

import (
	"fmt"
	"os"
	"runtime"
	"runtime/pprof"
	"time"
)

// profileSelf carries out a line such as `poll 49 1000000000 "FILE"`, for the peers in
// a benchmark: "cpu" is Go's CPU profile, and "poll" reads all goroutines' stacks at a rate.
func profileSelf(line string) {
	var kind, path string
	var hz, length time.Duration
	if _, err := fmt.Sscanf(line, "%s %d %d %q", &kind, &hz, &length, &path); err != nil {
		return
	}
	out, err := os.Create(path)
	if err != nil {
		panic(err)
	}
	defer out.Close()
	if kind == "cpu" {
		pprof.StartCPUProfile(out)
		time.Sleep(length)
		pprof.StopCPUProfile()
		return
	}
	counts, records := map[runtime.StackRecord]int{}, make([]runtime.StackRecord, 2*runtime.NumGoroutine())
	ticker := time.NewTicker(time.Second / hz)
	defer ticker.Stop()
	for end := time.Now().Add(length); (<-ticker.C).Before(end); {
		n, _ := runtime.GoroutineProfile(records)
		for _, r := range records[:n] {
			counts[r]++
		}
	}
	for r, n := range counts {
		fmt.Fprint(out, n)
		for frames, more := runtime.CallersFrames(r.Stack()), true; more; {
			var frame runtime.Frame
			frame, more = frames.Next()
			fmt.Fprint(out, " ", frame.Function)
		}
		fmt.Fprintln(out)
	}
}
