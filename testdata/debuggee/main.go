// Command debuggee gives a debugger goroutines, calls and values of many types to show.
package main

import (
	"errors"
	"fmt"
	"time"
)

type order struct {
	ID      int
	Items   []string
	Prices  map[string]float64
	Placed  time.Time
	Problem error
	Next    *order
}

func (o *order) total() (sum float64) {
	for _, item := range o.Items {
		sum += o.Prices[item]
	}
	return sum
}

func settle(o *order, done chan float64) {
	sum := o.total()
	note := fmt.Sprint(o.ID, sum)
	done <- sum + float64(len(note))
}

func main() {
	done := make(chan float64)
	var last *order
	for i := 0; i < 1000; i++ {
		last = &order{i, []string{"tea", "rye"}, map[string]float64{"tea": 2, "rye": 3}, time.Now(), errors.New("late"), last}
		go settle(last, done)
		<-done
	}
}
