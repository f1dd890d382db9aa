package billing

import (
	"time"

	"example.com/faults/fault"
)

// RunSettlements pays refunds out in batches.
func RunSettlements() {
	for range time.Tick(500 * time.Millisecond) {
		settleRefunds(pendingBatch())
	}
}

func pendingBatch() []int {
	time.Sleep(40 * time.Millisecond)
	return []int{120, 80, 45, 300}
}

func settleRefunds(amounts []int) {
	lockWholeTable()
	for _, amount := range amounts {
		payOut(amount)
	}
}

func lockWholeTable() { time.Sleep(15 * time.Millisecond) }

func payOut(amount int) {
	if matchStatement(amount) {
		time.Sleep(5 * time.Millisecond)
	}
}

func matchStatement(amount int) bool {
	time.Sleep(fault.Pick(fault.Background, 3*time.Millisecond, 65*time.Millisecond))
	return amount > 0
}

// RunRefundReminders tells customers that their money is on its way.
func RunRefundReminders() {
	for {
		awaitNextReminder()
	}
}

func awaitNextReminder() { time.Sleep(900 * time.Millisecond) }
