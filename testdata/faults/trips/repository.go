// Package trips shows customers what they have booked.
package trips

import (
	"time"

	"example.com/faults/fault"
)

// Repository reads trips from a database.
type Repository struct{}

// Trip is a journey of several legs.
type Trip struct {
	ID   int
	Legs []int
}

// Recent returns the latest trips.
func (r *Repository) Recent() []Trip {
	time.Sleep(70 * time.Millisecond)
	return []Trip{{ID: 1}}
}

// Detail returns a trip with its legs.
func (r *Repository) Detail(id int) Trip {
	trip := r.header(id)
	r.hydrate(&trip)
	return trip
}

func (r *Repository) header(id int) Trip {
	time.Sleep(50 * time.Millisecond)
	return Trip{ID: id, Legs: make([]int, 30)}
}

func (r *Repository) hydrate(trip *Trip) {
	if !fault.On(fault.NPlusOne) {
		r.loadEverything(trip.Legs)
		return
	}
	for i := range trip.Legs {
		trip.Legs[i] = r.leg(i)
	}
}

func (r *Repository) loadEverything(legs []int) {
	time.Sleep(10 * time.Millisecond)
	for i := range legs {
		legs[i] = i
	}
}

func (r *Repository) leg(i int) int {
	time.Sleep(4 * time.Millisecond)
	return i
}
