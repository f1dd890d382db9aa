package engine

import (
	"sync"
	"time"

	"github.com/probe/probe/internal/store"
)

// cacheFor is how long a long-lived engine keeps static data that nobody asks for.
const cacheFor = 5 * time.Minute

// cache holds something derived from the static data of the build that was
// queried last.
type cache[T any] struct {
	mu         sync.Mutex
	buildID    string
	generation int
	value      *T
	expiry     *time.Timer
}

func (c *cache[T]) get(build store.BuildRecord, load func() (T, error)) (T, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.holds(build) {
		value, err := load()
		if err != nil {
			return value, err
		}
		c.buildID, c.generation, c.value = build.ID, build.Generation, &value
	}
	if c.expiry == nil {
		c.expiry = time.AfterFunc(cacheFor, c.drop)
	}
	c.expiry.Reset(cacheFor)
	return *c.value, nil
}

// peek is get for a caller that cannot load.
func (c *cache[T]) peek(build store.BuildRecord) (value T, kept bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.holds(build) {
		return value, false
	}
	c.expiry.Reset(cacheFor)
	return *c.value, true
}

func (c *cache[T]) holds(build store.BuildRecord) bool {
	return c.value != nil && c.buildID == build.ID && c.generation == build.Generation
}

func (c *cache[T]) drop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.value = nil
}
