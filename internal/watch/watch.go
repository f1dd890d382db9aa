// Package watch keeps the services that a daemon is configured with measured, through
// restarts and new builds.
package watch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/config"
	"github.com/probe/probe/internal/measure"
	"github.com/probe/probe/internal/panics"
	"github.com/probe/probe/internal/process"
	"github.com/probe/probe/internal/target"
)

const (
	// The daemon looks for a watched service's processes every seekEvery. On a host
	// with so many that this would take over 1/seekRatio of the time, it waits longer.
	seekEvery, seekAtLeastEvery = time.Second, 10 * time.Second
	seekRatio                   = 100
	// retryAfter is how long it leaves a process alone that it could not measure.
	retryAfter = time.Minute
	// maxInstances bounds the processes of one watch, and so what a fork storm costs.
	maxInstances = 256
)

// Watch follows the processes of one service.
type Watch struct {
	settings config.Watch
	runner   *measure.Runner
	list     *target.Watchlist
	log      func(format string, args ...any)

	// first is the first process that was found. Any user can give a process any
	// name, so later ones must have its owner or its executable.
	first *instance
	// byPID means that the watch names a pid. A later process is then a successor, and never a sibling.
	byPID     bool
	most      int // of processes at once
	measuring map[instance]bool
	failed    map[instance]time.Time
}

// instance is one run of one program.
type instance struct {
	pid, owner int
	started    uint64
	path, args string
}

func instanceOf(pid int) (instance, error) {
	p, err := process.Open(pid)
	if err != nil {
		return instance{}, err
	}
	defer p.Close()
	return instance{pid: p.PID, owner: p.Owner(), started: p.StartTime, path: p.Path, args: fmt.Sprintf("%q", p.Args())}, nil
}

// New checks a watch's settings.
func New(settings config.Watch, runner *measure.Runner, list *target.Watchlist, log func(format string, args ...any)) (*Watch, error) {
	w := &Watch{settings: settings, runner: runner, list: list, log: log, most: maxInstances, measuring: map[instance]bool{}, failed: map[instance]time.Time{}}
	if pid, err := strconv.Atoi(settings.Target); err == nil {
		first, err := instanceOf(pid)
		if err != nil {
			return nil, err
		}
		w.first, w.byPID, w.most = &first, true, 1
	}
	if settings.Source != "" && !filepath.IsAbs(settings.Source) {
		return nil, advice.Invalid.Errorf("its source must be an absolute path, not %q", settings.Source)
	}
	return w, api.CheckServiceName(settings.Service)
}

// Run measures the service's processes as they come and go, until ctx ends.
func (w *Watch) Run(ctx context.Context) {
	type outcome struct {
		instance
		err error
	}
	ended := make(chan outcome)
	for waiting := false; ctx.Err() == nil; {
		began := time.Now()
		for _, in := range w.seek() {
			w.measuring[in] = true
			go func() {
				err := panics.Catch(func() error { return w.runner.Watch(ctx, target.Exactly("", in.pid, in.started), w.settings, w.log) })
				ended <- outcome{in, err}
			}()
		}
		pause := min(max(seekEvery, seekRatio*time.Since(began)), seekAtLeastEvery)
		if len(w.measuring) == 0 {
			pause = seekEvery
			if !waiting {
				w.log("waiting for %s to run", w.settings.Target)
			}
		}
		waiting = len(w.measuring) == 0
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		case o := <-ended:
			delete(w.measuring, o.instance)
			if o.err != nil && !errors.Is(o.err, process.ErrGone) && !errors.Is(o.err, process.ErrNotFound) && ctx.Err() == nil {
				w.log("%s (pid %d): %v", w.settings.Target, o.pid, o.err)
				w.failed[o.instance] = time.Now()
			} else if o.err != nil {
				w.failed[o.instance] = time.Now().Add(seekEvery - retryAfter)
			}
		}
	}
	for range w.measuring {
		if o := <-ended; o.err != nil && !errors.Is(o.err, context.Canceled) {
			w.log("%s (pid %d): %v", w.settings.Target, o.pid, o.err)
		}
	}
}

// seek returns the service's processes that are not being measured and should be.
func (w *Watch) seek() (found []instance) {
	name := w.settings.Target
	if w.byPID {
		name = w.first.path
	}
	maps.DeleteFunc(w.failed, func(_ instance, at time.Time) bool { return time.Since(at) > retryAfter })
	if w.byPID && len(w.measuring) > 0 {
		return nil
	}
	measured := map[int]bool{} // a pid leaves this when its process ends or execs
	for in := range w.measuring {
		measured[in.pid] = true
	}
	for _, pid := range process.Named(name) {
		if measured[pid] {
			continue
		}
		if in, err := instanceOf(pid); err == nil {
			found = append(found, in)
		}
	}
	if w.byPID {
		// An exec keeps the pid and the start time, and may change all else.
		if in, err := instanceOf(w.first.pid); err == nil && in.started == w.first.started {
			found, w.first = []instance{in}, &in
		}
	}
	slices.SortFunc(found, func(a, b instance) int { return cmp.Compare(a.started, b.started) })
	if w.first == nil && len(found) > 0 {
		w.first = new(found[0])
	}
	all := len(found)
	found = slices.DeleteFunc(found, func(in instance) bool { return !w.belongs(in) })
	belonging := len(found)
	found = slices.DeleteFunc(found, func(in instance) bool { return !w.failed[in].IsZero() })
	if !w.byPID {
		room := min(len(found), w.most-len(w.measuring))
		w.noteOmitted(measured, len(found)-room, belonging-len(found), all-belonging)
		return found[:room]
	}
	// Of several successors, the one started in the same way is meant.
	same := slices.IndexFunc(found, func(in instance) bool { return in.args == w.first.args })
	if same < 0 && len(found) != 1 {
		return nil
	}
	w.first = new(found[max(same, 0)])
	return []instance{*w.first}
}

// noteOmitted tells the log, and the queries of the service, how many of its processes
// are not measured. measured has the pids of those that are.
func (w *Watch) noteOmitted(measured map[int]bool, overLimit, failed, foreign int) {
	var reasons []string
	add := func(n int, why string) {
		if n > 0 {
			reasons = append(reasons, fmt.Sprintf("%d %s", n, why))
		}
	}
	add(overLimit, fmt.Sprintf("past the limit of %d", w.most))
	add(failed, "that could not be measured, as the daemon's log explains")
	add(foreign, "with neither the owner nor the executable of the first")
	var o target.Omission
	if len(reasons) > 0 {
		o.Warning = "processes of that name are left out: " + strings.Join(reasons, "; ")
		for _, in := range w.list.All() {
			if measured[in.PID] {
				o.Services = append(o.Services, in.Service)
			}
		}
	}
	changed := w.list.SetOmission(w, o)
	if changed && o.Warning != "" {
		w.log("%s: %s", w.settings.Target, o.Warning)
	}
}

// belongs reports whether a process of the right name is the service's.
func (w *Watch) belongs(in instance) bool {
	if w.byPID {
		return in.owner == w.first.owner && in.started >= w.first.started
	}
	return in.owner == w.first.owner && in.owner != process.NoOwner || in.path == w.first.path
}
