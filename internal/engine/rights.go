package engine

import (
	"errors"
	"fmt"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/process"
	"github.com/probe/probe/internal/store"
)

// ErrDenied is in the chain of every refusal for lack of a right.
var ErrDenied = errors.New("permission denied")

// For returns the engine as one of a daemon's callers may use it.
func (e *Engine) For(policy *access.Policy, caller access.Caller) *Engine {
	return &Engine{shared: e.shared, policy: policy, caller: caller}
}

func (e *Engine) allows(right access.Right, service string, owner int) bool {
	return e.policy == nil || e.policy.Allows(e.caller, right, service, owner)
}

func (e *Engine) denied(what string) error {
	return fmt.Errorf("%w: %s may not %s; ask for a grant under `access.grants` in the daemon's configuration", ErrDenied, e.caller.Name, what)
}

// usualName returns the service by which rights over a process go. It is never
// the caller's choice, or a right over one service would reach every process.
func (e *Engine) usualName(p *process.Process) string {
	for _, m := range e.measurements() {
		if m.record.Kind == store.Continuous && m.target.Process.PID == p.PID && m.target.Process.StartTime == p.StartTime {
			return m.record.Service
		}
	}
	return p.Name()
}

// admit returns a process's owner, if the caller has a right over the process.
func (e *Engine) admit(right access.Right, p *process.Process) (owner int, err error) {
	if owner = p.Owner(); e.allows(right, e.usualName(p), owner) {
		return owner, nil
	}
	if owner == access.Nobody {
		return 0, e.denied(fmt.Sprintf("%s pid %d, which is not dumpable or runs with more than one user's rights", right, p.PID))
	}
	return 0, e.denied(fmt.Sprintf("%s pid %d, which belongs to uid %d", right, p.PID, owner))
}

// permitted returns the services over which the caller has a right.
func (e *Engine) permitted(right access.Right, services []store.Service) (allowed []store.Service) {
	for _, s := range services {
		if e.allows(right, s.Name, s.Owner) {
			allowed = append(allowed, s)
		}
	}
	return allowed
}

// openBinary opens a file with the rights of the person who asked.
func (e *Engine) openBinary(path string) (bin *dwarf.Binary, err error) {
	switch {
	case e.policy == nil:
		err = e.user.Do(func() (err error) { bin, err = dwarf.Open(path); return err })
		return bin, err
	case e.caller.Files == nil:
		return nil, fmt.Errorf("%w: the daemon opens no file for %s, who does not share its view of files; use a local store with --db", ErrDenied, e.caller.Name)
	}
	err = e.caller.Files.Do(func() error {
		file, err := access.OpenForCaller(path)
		if err == nil {
			bin, err = dwarf.New(file, path, dwarf.Options{Roots: []dwarf.Root{access.OpenForCaller}})
		}
		return err
	})
	return bin, err
}

// secureIdentity makes a daemon know a build by its content. Its users share one
// store, where a borrowed build ID would let one read or replace another's index.
func (e *Engine) secureIdentity(bin *dwarf.Binary) error {
	if !e.daemon {
		return nil
	}
	return bin.Guard(func() error {
		bin.BuildID = bin.ContentID()
		return nil
	})
}
