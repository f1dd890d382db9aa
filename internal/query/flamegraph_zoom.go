package query

import (
	"sync"
	"time"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/view"
)

// zoomFor is how long the samples of the last flame graph are kept after their last use.
const zoomFor = time.Minute

// flameKey says which samples a flame graph is of.
type flameKey struct {
	service, build, host  string
	from, to              int64 // in microseconds, as the store has them
	kind, endpoint, focus string
	idle                  bool
}

func keyOf(req api.FlameRequest, v *view.View, from, to time.Time) flameKey {
	return flameKey{v.Service, v.Build.ID, v.Host, from.UnixMicro(), to.UnixMicro(), req.Type, req.Endpoint, req.Focus, req.Idle}
}

// flameSamples are what a flame graph is drawn from.
type flameSamples struct {
	now, old   *callgraph.Profile
	kind       callgraph.Kind
	idleFolded bool
}

// zoomCache holds the samples of the last flame graph, because reading them takes
// far longer than cutting a tree. A zoom finds them by asking for exactly the
// period that the graph's reply gave.
type zoomCache struct {
	mu      sync.Mutex
	key     flameKey
	samples *flameSamples
	expiry  *time.Timer
}

func (c *zoomCache) get(key flameKey) *flameSamples {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.key != key {
		return nil
	}
	return c.samples
}

func (c *zoomCache) put(key flameKey, samples *flameSamples) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.key, c.samples = key, samples
	if c.expiry == nil {
		c.expiry = time.AfterFunc(zoomFor, c.drop)
	}
	c.expiry.Reset(zoomFor)
}

func (c *zoomCache) drop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.samples = nil
}
