package main

import (
	"crypto/sha256"
	"errors"
	"sync"
	"time"

	"example.com/faults/billing"
)

// startJobs starts the background work. Most of it only looks suspicious.
func (a *app) startJobs() {
	go a.cabins.KeepFresh()
	go billing.RunSettlements()
	go billing.RunRefundReminders()
	go retryForever()
	go compactCache()
	mail := make(chan string)
	for range 8 {
		go deliverMail(mail)
	}
	var leader sync.Mutex
	for range 2 {
		go campaign(&leader)
	}
}

func retryForever() {
	for connectToMetrics() != nil {
		time.Sleep(300 * time.Millisecond)
	}
}

func connectToMetrics() error {
	time.Sleep(50 * time.Millisecond)
	return errors.New("metrics: connection timed out")
}

// compactCache takes some 4% of a core.
func compactCache() {
	for range time.Tick(100 * time.Millisecond) {
		hotLoop(4 * time.Millisecond)
	}
}

func hotLoop(d time.Duration) {
	block := make([]byte, 4096)
	for began := time.Now(); time.Since(began) < d; {
		sum := sha256.Sum256(block)
		copy(block, sum[:])
	}
}

func deliverMail(mail <-chan string) {
	for range mail {
	}
}

// campaign has two goroutines take turns at a lock that no request needs.
func campaign(leader *sync.Mutex) {
	for {
		leader.Lock()
		time.Sleep(200 * time.Millisecond)
		leader.Unlock()
	}
}
