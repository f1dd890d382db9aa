// Package search finds things to buy.
package search

import (
	"time"

	"example.com/faults/fault"
)

// Flights returns the size of one page of results.
func Flights(page int) int { return len(present(expensiveQuery(), page)) }

func expensiveQuery() []int {
	time.Sleep(50 * time.Millisecond)
	fares := make([]int, 200)
	for i := range fares {
		fares[i] = i * 7919 % 1009
	}
	return fares
}

func present(fares []int, page int) []int {
	var effort time.Duration
	if fault.On(fault.CPULoop) && page%5 == 0 {
		effort = 45 * time.Millisecond
	}
	return bubbleSort(diversify(fares, effort)[:20])
}

// diversify moves like fares apart. Its effort is a time and not a count, so
// that it takes the same part of a core on any machine.
func diversify(fares []int, effort time.Duration) []int {
	for began := time.Now(); time.Since(began) < effort; {
		for i := range fares {
			for j := 1; j < len(fares); j++ {
				if fares[i]/16 == fares[j-1]/16 {
					fares[i], fares[j] = fares[j], fares[i]
				}
			}
		}
	}
	return fares
}

func bubbleSort(fares []int) []int {
	for range fares {
		for j := 1; j < len(fares); j++ {
			if fares[j] < fares[j-1] {
				fares[j], fares[j-1] = fares[j-1], fares[j]
			}
		}
	}
	return fares
}
