// Timed runs a workload for each line of input, "NAME N", and answers with what
// it counted and timed of itself, as JSON. It ends with its input.
package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"sync"
	"time"
)

var workloads = map[string]func(n int){}

// truth is the answer to one line.
type truth struct {
	Counts    map[string]int64
	Clocks    map[string]map[string]int64 // nanoseconds by caller, then callee; "" is the whole
	Durations []int64
	Failures  []failedCall
}

var (
	mu     sync.Mutex
	answer truth
)

//go:noinline
func count(what string) {
	mu.Lock()
	answer.Counts[what]++
	mu.Unlock()
}

// lap adds the time since start to a clock, and returns the time now.
//
//go:noinline
func lap(caller, callee string, start time.Time) time.Time {
	now := time.Now()
	mu.Lock()
	defer mu.Unlock()
	if answer.Clocks[caller] == nil {
		answer.Clocks[caller] = map[string]int64{}
	}
	answer.Clocks[caller][callee] += int64(now.Sub(start))
	return now
}

// together runs f(0) to f(n-1), each on a new goroutine, and waits for them.
func together(n int, f func(i int)) {
	var wg sync.WaitGroup
	for i := 0; i < n; i++ {
		wg.Add(1)
		go func(i int) {
			defer wg.Done()
			f(i)
		}(i)
	}
	wg.Wait()
}

func main() {
	fmt.Println("ready")
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		var name string
		var n int
		fmt.Sscan(input.Text(), &name, &n)
		answer = truth{Counts: map[string]int64{}, Clocks: map[string]map[string]int64{}}
		workloads[name](n)
		// Encoding is over before the answer shows, since tests may be timing it.
		line, _ := json.Marshal(answer)
		os.Stdout.Write(append(line, '\n'))
	}
}
