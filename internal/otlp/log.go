package otlp

import (
	"strings"
	"sync"
	"time"
)

const linesPerMinute = 5

// limitedLog keeps senders, who repeat a mistake with every batch, from filling the log.
type limitedLog struct {
	log func(format string, args ...any)

	mu     sync.Mutex
	since  time.Time
	logged map[string]bool
}

// print logs a message unless it, or too many others, were logged this minute.
func (q *limitedLog) print(what, message string) {
	q.mu.Lock()
	if now := time.Now(); now.Sub(q.since) >= time.Minute {
		q.since, q.logged = now, map[string]bool{}
	}
	fresh := !q.logged[message] && len(q.logged) < linesPerMinute
	if fresh {
		q.logged[message] = true
	}
	q.mu.Unlock()
	if fresh && q.log != nil {
		q.log("%s: %s", what, message)
	}
}

// Write takes the errors of net/http, such as failed handshakes.
func (q *limitedLog) Write(line []byte) (int, error) {
	q.print("receiving traces", strings.TrimSpace(string(line)))
	return len(line), nil
}
