// Package concurrent has small containers that are safe for concurrent use. The zero value
// of each is empty and ready.
package concurrent

import (
	"maps"
	"slices"
	"sync"
	"time"
)

// List holds items in the order in which they were added.
type List[T comparable] struct {
	mu    sync.Mutex
	items []T
}

// Add appends an item.
func (l *List[T]) Add(item T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.items = append(l.items, item)
}

// Remove takes an item out, if it is there.
func (l *List[T]) Remove(item T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.items = slices.DeleteFunc(l.items, func(other T) bool { return other == item })
}

// All returns a copy of the list.
func (l *List[T]) All() []T {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.items)
}

// Cache holds the value of one key, and lets it go once it has not been used for a while.
type Cache[K comparable, V any] struct {
	mu     sync.Mutex
	key    K
	value  *V
	keep   time.Duration
	expiry *time.Timer
}

// Get returns a key's value, if that is the one held.
func (c *Cache[K, V]) Get(key K) (value V, held bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.value == nil || c.key != key {
		return value, false
	}
	c.expiry.Reset(c.keep)
	return *c.value, true
}

// Put replaces what is held with a value, which is kept for so long after its last use.
func (c *Cache[K, V]) Put(key K, value V, keep time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.put(key, value, keep)
}

// Load returns a key's value, and gets it from load unless it is held. Other callers wait
// meanwhile, so those that come together load it once.
func (c *Cache[K, V]) Load(key K, keep time.Duration, load func() (V, error)) (value V, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.value != nil && c.key == key {
		value = *c.value
	} else if value, err = load(); err != nil {
		return value, err
	}
	c.put(key, value, keep)
	return value, nil
}

func (c *Cache[K, V]) put(key K, value V, keep time.Duration) {
	c.key, c.value, c.keep = key, &value, keep
	if c.expiry == nil {
		c.expiry = time.AfterFunc(keep, func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.value = nil
		})
	}
	c.expiry.Reset(keep)
}

// Leases gives each name to one caller at a time, for a limited time.
type Leases struct {
	mu    sync.Mutex
	until map[string]time.Time
}

// Take leases a name for a duration. It reports false if another lease of it still runs.
func (l *Leases) Take(name string, duration time.Duration) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.until, func(_ string, until time.Time) bool { return time.Now().After(until) })
	if _, taken := l.until[name]; taken {
		return false
	}
	if l.until == nil {
		l.until = map[string]time.Time{}
	}
	l.until[name] = time.Now().Add(duration)
	return true
}

// End ends a name's lease early.
func (l *Leases) End(name string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.until, name)
}
