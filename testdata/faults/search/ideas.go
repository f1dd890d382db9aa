package search

import (
	"time"

	"example.com/faults/fault"
)

// Ideas returns places that a customer might like.
func Ideas() []string {
	// Nobody waits for this one, though it is the slowest.
	go reportImpression()
	found := make(chan string, 2)
	go trending(found)
	go personal(found)
	return []string{<-found, <-found}
}

func reportImpression() { time.Sleep(400 * time.Millisecond) }

func trending(found chan<- string) {
	time.Sleep(55 * time.Millisecond)
	found <- "Lisbon"
}

func personal(found chan<- string) {
	scores := make(chan int, 2)
	go func() { scores <- heavyModel() }()
	go func() { scores <- affinity() }()
	found <- []string{"Oslo", "Quito"}[(<-scores+<-scores)%2]
}

func heavyModel() int {
	time.Sleep(40 * time.Millisecond)
	return 1
}

func affinity() int { return len(pastStays()) }

func pastStays() []string {
	time.Sleep(fault.Pick(fault.Channels, 20*time.Millisecond, 170*time.Millisecond))
	return []string{"Porto"}
}
