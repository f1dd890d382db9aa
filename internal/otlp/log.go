package otlp

import (
	"strings"
	"sync"
	"time"
)

const linesPerMinute = 5

// quietLog keeps senders, who repeat a mistake with every batch, from filling the log.
type quietLog struct {
	log func(format string, args ...any)

	mu    sync.Mutex
	since time.Time
	said  map[string]bool
}

// say logs a message unless it, or too many others, were logged this minute.
func (q *quietLog) say(what, message string) {
	q.mu.Lock()
	if now := time.Now(); now.Sub(q.since) >= time.Minute {
		q.since, q.said = now, map[string]bool{}
	}
	fresh := !q.said[message] && len(q.said) < linesPerMinute
	if fresh {
		q.said[message] = true
	}
	q.mu.Unlock()
	if fresh && q.log != nil {
		q.log("%s: %s", what, message)
	}
}

// Write takes the errors of net/http, such as failed handshakes.
func (q *quietLog) Write(line []byte) (int, error) {
	q.say("receiving traces", strings.TrimSpace(string(line)))
	return len(line), nil
}
