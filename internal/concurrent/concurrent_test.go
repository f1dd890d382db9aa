package concurrent

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestLeaseFallsToAnotherCallerIfTheFirstVanishes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var leases Leases
		take := func(name string) bool { return leases.Take(name, time.Minute) }
		got := []bool{take("v1"), take("v1"), take("v2")}
		time.Sleep(time.Minute + time.Second)
		if got, want := append(got, take("v1")), []bool{true, false, true, true}; !slices.Equal(got, want) {
			t.Errorf("the leases are %v, want %v", got, want)
		}
	})
}

func TestCacheKeepsItsValueOnlyWhileThatIsUsed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var cache Cache[string, int]
		cache.Put("a", 1, time.Minute)
		failure := errors.New("cannot load")
		if _, err := cache.Load("b", time.Minute, func() (int, error) { return 0, failure }); !errors.Is(err, failure) {
			t.Errorf("loading another key gives %v", err)
		}
		for range 3 {
			time.Sleep(50 * time.Second)
			if value, held := cache.Get("a"); !held || value != 1 {
				t.Fatalf("a value in use is %d, held %v", value, held)
			}
		}
		time.Sleep(61 * time.Second)
		if _, held := cache.Get("a"); held {
			t.Error("an unused value is still held")
		}
	})
}
