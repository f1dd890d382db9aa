package account

import (
	"errors"
	"sync"
	"time"

	"example.com/faults/fault"
)

// Wallets holds customers' credit.
type Wallets struct{ all [2]wallet }

type wallet struct {
	mu     sync.Mutex
	credit int
}

// Balance returns the credit in a wallet.
func (w *Wallets) Balance(id int) int {
	time.Sleep(45 * time.Millisecond)
	return w.all[id%len(w.all)].read()
}

func (w *wallet) read() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.credit
}

// Send moves credit from one wallet to another.
func (w *Wallets) Send(from, to, amount int) error {
	if from, to = from%len(w.all), to%len(w.all); from == to {
		return errors.New("the wallets are the same")
	}
	waitForDeadlockDetector()
	w.post(from, to, amount)
	return nil
}

func waitForDeadlockDetector() { time.Sleep(45 * time.Millisecond) }

func (w *Wallets) post(from, to, amount int) {
	if from > to && !fault.On(fault.Deadlock) {
		from, to, amount = to, from, -amount
	}
	exchange(&w.all[from], &w.all[to], amount)
}

func exchange(from, to *wallet, amount int) {
	from.mu.Lock()
	defer from.mu.Unlock()
	if fault.On(fault.Deadlock) {
		time.Sleep(80 * time.Millisecond) // the next request, which goes the other way, arrives meanwhile
	}
	to.mu.Lock()
	defer to.mu.Unlock()
	from.credit, to.credit = from.credit-amount, to.credit+amount
}
