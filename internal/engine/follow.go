package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/probe/probe/internal/config"
	"github.com/probe/probe/internal/process"
)

const (
	// The daemon looks for a watched service's processes this often while it has
	// none, and less often for more of them.
	seekEvery, seekMoreEvery = time.Second, 30 * time.Second
	// retryAfter is how long it leaves a process alone that it could not measure.
	retryAfter   = time.Minute
	maxInstances = 8
)

// follower keeps one watched service measured, through restarts and new builds.
type follower struct {
	engine *Engine
	watch  config.Watch
	log    logger

	// first is the first process that was found. Any user can give a process any
	// name, so later ones must have its owner or its executable.
	first     *instance
	byPID     bool // so a later process is a successor, and never a sibling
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

// openInstance opens a process, unless its pid has been given to another.
func openInstance(pid int, started uint64) (*process.Process, error) {
	p, err := process.Open(pid)
	if err == nil && p.StartTime != started {
		p.Close()
		return nil, process.ErrGone
	}
	return p, err
}

func (e *Engine) newFollower(w config.Watch, log logger) (*follower, error) {
	f := &follower{engine: e, watch: w, log: log, measuring: map[instance]bool{}, failed: map[instance]time.Time{}}
	if pid, err := strconv.Atoi(w.Target); err == nil {
		first, err := instanceOf(pid)
		if err != nil {
			return nil, err
		}
		f.first, f.byPID = &first, true
	}
	if w.Source != "" && !filepath.IsAbs(w.Source) {
		return nil, BadRequest("its source must be an absolute path, not %q", w.Source)
	}
	return f, checkServiceName(w.Service)
}

func (f *follower) follow(ctx context.Context) {
	type outcome struct {
		instance
		err error
	}
	ended := make(chan outcome)
	for waiting := false; ctx.Err() == nil; {
		for _, in := range f.seek() {
			f.measuring[in] = true
			go func() { ended <- outcome{in, f.engine.profileContinuously(ctx, in, f.watch, f.log)} }()
		}
		pause := seekMoreEvery
		if len(f.measuring) == 0 {
			if pause = seekEvery; !waiting {
				f.log("waiting for %s to run", f.watch.Target)
			}
		}
		waiting = len(f.measuring) == 0
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		case o := <-ended:
			delete(f.measuring, o.instance)
			if o.err != nil && !errors.Is(o.err, process.ErrGone) && !errors.Is(o.err, process.ErrNotFound) && ctx.Err() == nil {
				f.log("%s (pid %d): %v", f.watch.Target, o.pid, o.err)
				f.failed[o.instance] = time.Now()
			} else if o.err != nil {
				f.failed[o.instance] = time.Now().Add(seekEvery - retryAfter)
			}
		}
	}
	for range f.measuring {
		if o := <-ended; o.err != nil && !errors.Is(o.err, context.Canceled) {
			f.log("%s (pid %d): %v", f.watch.Target, o.pid, o.err)
		}
	}
}

// seek returns the service's processes that are not being measured and should be.
func (f *follower) seek() (found []instance) {
	name, most := f.watch.Target, maxInstances
	if f.byPID {
		name, most = f.first.path, 1
	}
	maps.DeleteFunc(f.failed, func(_ instance, at time.Time) bool { return time.Since(at) > retryAfter })
	if len(f.measuring) == most {
		return nil
	}
	for _, pid := range process.Named(name) {
		if in, err := instanceOf(pid); err == nil {
			found = append(found, in)
		}
	}
	if f.byPID {
		// An exec keeps the pid and the start time, and may change all else.
		if in, err := instanceOf(f.first.pid); err == nil && in.started == f.first.started {
			found, f.first = []instance{in}, &in
		}
	}
	slices.SortFunc(found, func(a, b instance) int { return cmp.Compare(a.started, b.started) })
	if f.first == nil && len(found) > 0 {
		f.first = new(found[0])
	}
	found = slices.DeleteFunc(found, func(in instance) bool { return f.knows(in) || !f.belongs(in) })
	if f.byPID && len(found) > 0 {
		// Of several successors, the one started in the same way is meant.
		same := slices.IndexFunc(found, func(in instance) bool { return in.args == f.first.args })
		if same < 0 && len(found) > 1 {
			return nil
		}
		f.first = new(found[max(same, 0)])
		return []instance{*f.first}
	}
	return found[:min(len(found), most-len(f.measuring))]
}

// knows reports whether a process is being measured, or has just failed to be.
func (f *follower) knows(in instance) bool {
	for other := range f.measuring {
		if other.pid == in.pid && other.started == in.started {
			return true
		}
	}
	_, failed := f.failed[in]
	return failed
}

func (f *follower) belongs(in instance) bool {
	if f.byPID {
		return in.owner == f.first.owner && in.started >= f.first.started
	}
	return in.owner == f.first.owner && in.owner != process.NoOwner || in.path == f.first.path
}
