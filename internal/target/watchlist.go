package target

import (
	"slices"
	"sync"
	"time"

	"github.com/probe/probe/internal/concurrent"
	"github.com/probe/probe/internal/process"
)

// Watchlist has the processes that a daemon profiles continuously, and says which others
// its watches leave out. Its zero value is empty.
type Watchlist struct {
	concurrent.List[*Watched]

	mu        sync.Mutex
	omissions map[any]Omission // by watch
}

// Watched is a process that a daemon profiles continuously.
type Watched struct {
	Service, BuildID string
	PID, Owner       int
	Since            time.Time
	Process          *process.Process
}

// Omission is what one watch leaves out.
type Omission struct {
	Services []string // as which its other processes are stored
	Warning  string
}

// SetOmission replaces a watch's omission, and reports whether its warning is a new one.
func (l *Watchlist) SetOmission(watch any, o Omission) (changed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.omissions == nil {
		l.omissions = map[any]Omission{}
	}
	changed = l.omissions[watch].Warning != o.Warning
	l.omissions[watch] = o
	return changed
}

// Omitted says which processes of a service the watches leave out, if any.
func (l *Watchlist) Omitted(service string) (warning string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, o := range l.omissions {
		if slices.Contains(o.Services, service) {
			warning = max(warning, o.Warning) // so that the map's order does not choose
		}
	}
	return warning
}
