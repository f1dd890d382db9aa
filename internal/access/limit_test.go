package access

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"
)

func TestNoMinuteHasMoreSearchesThanTheLimit(t *testing.T) {
	const perMinute = 5
	limit, random, now := NewSearchLimit(perMinute), rand.New(rand.NewPCG(3, 4)), time.Unix(1e9, 0)
	allowed := map[string][]time.Time{}
	inMinuteBefore := func(identity string, end time.Time) (n int) {
		for _, at := range allowed[identity] {
			if end.Sub(at) < time.Minute {
				n++
			}
		}
		return n
	}
	refusals := 0
	for range 2000 {
		now = now.Add(time.Duration(random.IntN(8000)) * time.Millisecond)
		identity := fmt.Sprint(random.IntN(3))
		refusal, refused := errors.AsType[*LimitError](limit.Take(identity, now))
		if n := inMinuteBefore(identity, now); refused != (n == perMinute) {
			t.Fatalf("after %d searches: %v", n, refusal)
		}
		if !refused {
			allowed[identity] = append(allowed[identity], now)
			continue
		}
		refusals++
		if retry := now.Add(refusal.Wait); inMinuteBefore(identity, retry) == perMinute || inMinuteBefore(identity, retry.Add(-time.Second)) < perMinute {
			t.Fatalf("%v is not the first second that will do", refusal)
		}
	}
	if refusals < 100 {
		t.Errorf("only %d were refused", refusals)
	}
}

func TestSearchLimitRemembersBoundedlyMany(t *testing.T) {
	limit, now := NewSearchLimit(2), time.Unix(1e9, 0)
	for i := range 2 * maxSearchers {
		if err := limit.Take(fmt.Sprint(i), now); (err == nil) != (i < maxSearchers) {
			t.Fatalf("identity %d: %v", i, err)
		}
	}
	if err := limit.Take("late", now.Add(time.Minute)); err != nil || len(limit.recent) != 1 {
		t.Errorf("a minute later: %v, with %d remembered", err, len(limit.recent))
	}
}
