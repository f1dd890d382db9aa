package access

import (
	"fmt"
	"maps"
	"sync"
	"time"
)

// maxSearchers bounds the identities that are remembered. One user can have
// thousands of uids, through /etc/subuid.
const maxSearchers = 4096

// LimitError is a refusal that will pass with time.
type LimitError struct {
	Reason string
	Wait   time.Duration // whole seconds
}

func (e *LimitError) Error() string { return fmt.Sprintf("%s; try again in %v", e.Reason, e.Wait) }

// SearchLimit allows each identity some searches in any one minute.
type SearchLimit struct {
	perMinute int

	mu     sync.Mutex
	recent map[string][]time.Time // oldest first, and never empty
	swept  time.Time
}

// NewSearchLimit returns a limit. Zero is none.
func NewSearchLimit(perMinute int) *SearchLimit {
	return &SearchLimit{perMinute: perMinute, recent: map[string][]time.Time{}}
}

// Take counts a search, or returns a *LimitError. A refused one does not count.
func (l *SearchLimit) Take(identity string, now time.Time) error {
	if l.perMinute <= 0 {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	expired := func(t time.Time) bool { return now.Sub(t) >= time.Minute }
	if expired(l.swept) {
		maps.DeleteFunc(l.recent, func(_ string, times []time.Time) bool { return expired(times[len(times)-1]) })
		l.swept = now
	}
	times, known := l.recent[identity]
	if !known && len(l.recent) >= maxSearchers {
		return &LimitError{fmt.Sprintf("%d other users are searching", maxSearchers), time.Minute}
	}
	for len(times) > 0 && expired(times[0]) {
		times = times[1:]
	}
	if len(times) >= l.perMinute {
		wait := (times[0].Add(time.Minute).Sub(now) + time.Second - 1).Truncate(time.Second)
		return &LimitError{fmt.Sprintf("%s has made %d searches in a minute, the limit of access.searches_per_minute", identity, l.perMinute), wait}
	}
	l.recent[identity] = append(times, now)
	return nil
}
