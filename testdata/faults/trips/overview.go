package trips

import (
	"sync"
	"time"

	"example.com/faults/fault"
)

// Summary is what a customer sees first.
type Summary struct {
	Weather [6]int
	Alerts  int
	Offers  int
}

// Overview gathers the parts of a Summary side by side.
func Overview() *Summary {
	s := &Summary{}
	var parts sync.WaitGroup
	for day := range s.Weather {
		parts.Go(func() { s.Weather[day] = forecast(day) })
	}
	parts.Go(func() { s.Offers = blockingFetch() })
	parts.Add(1)
	go func() {
		defer parts.Done()
		s.Alerts = alerts()
	}()
	parts.Wait()
	return s
}

func forecast(day int) int {
	time.Sleep(55 * time.Millisecond)
	return 18 + day
}

func blockingFetch() int {
	time.Sleep(25 * time.Millisecond)
	return 2
}

func alerts() int { return strikes() + visaRules() }

func strikes() int {
	time.Sleep(20 * time.Millisecond)
	return 0
}

func visaRules() int {
	time.Sleep(fault.Pick(fault.WaitGroup, 10*time.Millisecond, 140*time.Millisecond))
	return 1
}
