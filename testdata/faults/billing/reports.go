package billing

import "time"

// Commissions returns what a partner has earned.
func Commissions() int {
	time.Sleep(60 * time.Millisecond)
	return 4200
}

// YearInReview returns the year's turnover.
func YearInReview() int { return sumAllLedgers() }

func sumAllLedgers() int {
	time.Sleep(600 * time.Millisecond)
	return 1 << 20
}
