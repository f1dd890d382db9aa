//go:build next

package main

import "time"

//go:noinline
func lookUpTax() {
	time.Sleep(pause(18))
	roundToEven()
}

//go:noinline
func roundToEven() {}
