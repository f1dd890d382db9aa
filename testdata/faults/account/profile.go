package account

import (
	"fmt"
	"time"

	"example.com/faults/fault"
)

// Profile describes a customer.
type Profile struct{ Name, Avatar string }

// Load returns a customer's profile.
func Load(user int) Profile { return Profile{readRecord(user), avatarURL(user)} }

func readRecord(user int) string {
	time.Sleep(60 * time.Millisecond)
	return fmt.Sprint("customer ", user)
}

func avatarURL(user int) string {
	cacheMissFallback()
	return fmt.Sprintf("/avatars/%d?key=%s", user, signingKey(user))
}

func cacheMissFallback() { time.Sleep(2 * time.Millisecond) }

func signingKey(user int) string {
	if fault.On(fault.RarePath) && user%14 == 0 {
		return renew(user)
	}
	return "k0"
}

func renew(user int) string {
	time.Sleep(380 * time.Millisecond)
	return fmt.Sprint("k", user)
}
