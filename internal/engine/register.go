package engine

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/store"
)

func checkServiceName(name string) error {
	const maxLength = 256
	if len(name) > maxLength {
		return BadRequest("a service's name has at most %d bytes, not %d", maxLength, len(name))
	}
	return nil
}

// claim is a build that is to be stored under some service.
type claim struct {
	// name is the one that was asked for, and usual the one that the process goes by.
	name, usual string
	build       static.Build
	owner       int  // of the process, or for a file the caller
	running     bool // it is a process
	right       access.Right
}

// serviceFor returns the service that a claim goes to, and what is stored under
// that name. By default it is the executable's, qualified if another program or
// another user has it.
func (e *Engine) serviceFor(tx *store.Tx, c claim) (name string, stored *store.Service, err error) {
	services, err := tx.Services()
	if err != nil {
		return "", nil, err
	}
	choose := func(chosen string) {
		name, stored = chosen, nil
		if i := slices.IndexFunc(services, func(s store.Service) bool { return s.Name == chosen }); i >= 0 {
			stored = &services[i]
		}
	}
	foreign := func() bool { return stored != nil && !e.allows(c.right, name, stored.Owner) }
	choose(cmp.Or(c.name, c.usual, filepath.Base(c.build.Path)))
	if c.name == "" && stored != nil && !foreign() && program(stored.Build) != "" && program(c.build) != "" && program(stored.Build) != program(c.build) {
		choose(name + "@" + program(c.build))
	}
	if c.name == "" && foreign() && c.owner != access.Nobody {
		choose(name + "@uid" + strconv.Itoa(c.owner))
	}
	if foreign() || c.name != "" && !e.allows(c.right, name, c.owner) {
		return "", nil, e.denied(fmt.Sprintf("store under the service %q", name))
	}
	return name, stored, nil
}

// register records that a service runs a build. It returns the service's name,
// and whether it ran another before.
func (e *Engine) register(tx *store.Tx, c claim) (name string, switched bool, err error) {
	name, stored, err := e.serviceFor(tx, c)
	if err != nil {
		return "", false, err
	}
	if err := tx.PutService(name, c.build, time.Now()); err != nil {
		return "", false, err
	}
	switch {
	case stored == nil:
		return name, false, tx.SetOwner(name, c.owner)
	case c.running && stored.Owner != c.owner && stored.Owner != access.Nobody:
		// It now holds what another user's process did.
		err = tx.SetOwner(name, access.Nobody)
	}
	return name, stored.Build.ID != c.build.ID, err
}

// program names what a build is a build of, as far as it says.
func program(b static.Build) string {
	if b.MainPackage == "" || b.MainPackage == "command-line-arguments" {
		return b.OwnPrefix
	}
	return b.MainPackage
}
