package query

import (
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
