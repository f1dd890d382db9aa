package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/discovery"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/store"
)

// Selection says which stored data a query reads.
type Selection struct {
	// Service defaults to the one stored last.
	Service string `json:"service"`
	// OrProcess lets Service also be a pid or a process's name, which is indexed
	// on first use.
	OrProcess bool `json:"or_process,omitempty"`
	// Build is a build ID or its start. It defaults to the service's newest.
	Build string `json:"build,omitempty"`
	// Since defaults to the contribution window before the build's latest
	// measurement ended.
	Since time.Time `json:"since,omitzero"`
}

const defaultWindow = time.Hour

// view is one build of one service, inside a transaction.
type view struct {
	*store.Tx
	service string
	build   store.BuildRecord
	own     discovery.Own
	since   time.Time
	notes   *Notes
}

// read runs a query on the selected data.
func (e *Engine) read(ctx context.Context, sel Selection, notes *Notes, query func(*view) error) error {
	err := e.store.Read(ctx, func(tx *store.Tx) (err error) {
		v := &view{Tx: tx, since: sel.Since, notes: notes}
		if v.service, err = chooseService(tx, sel.Service, notes); err != nil {
			return err
		}
		if v.build, err = chooseBuild(tx, v.service, sel.Build); err != nil {
			return err
		}
		v.own = e.own(v.build.Build)
		return query(v)
	})
	return e.explainEmpty(err)
}

func (e *Engine) explainEmpty(err error) error {
	if errors.Is(err, store.ErrEmpty) {
		return fmt.Errorf("%w in %s; run `sudo probe attach PID` or `probe index BINARY` first", store.ErrEmpty, e.storePath)
	}
	return err
}

func chooseService(tx *store.Tx, name string, notes *Notes) (string, error) {
	services, err := tx.Services()
	if err != nil {
		return "", err
	}
	var names []string
	for _, s := range services {
		names = append(names, s.Name)
	}
	switch {
	case len(names) == 0:
		return "", store.ErrEmpty
	case name == "":
		notes.warn("using %s, the service stored last; --service chooses another", names[0])
		return names[0], nil
	case !slices.Contains(names, name):
		return "", fmt.Errorf("no service %q is stored; there are: %s", name, some(names))
	}
	return name, nil
}

func chooseBuild(tx *store.Tx, service, prefix string) (store.BuildRecord, error) {
	builds, err := tx.Builds(service)
	if err != nil {
		return store.BuildRecord{}, err
	}
	var ids []string
	var matches []store.BuildRecord
	for _, b := range builds {
		if ids = append(ids, b.ID); strings.HasPrefix(b.ID, prefix) {
			matches = append(matches, b)
		}
	}
	if len(matches) == 1 || len(matches) > 1 && prefix == "" {
		return matches[0], nil
	}
	return store.BuildRecord{}, fmt.Errorf("%d builds of %s start with %q; its builds, newest first, are: %s", len(matches), service, prefix, some(ids))
}

// some lists the first few of many names.
func some(names []string) string {
	const most = 8
	shown, left := cut(names, most)
	// A name must not start a line of its own in a message.
	text := strings.ReplaceAll(strings.Join(shown, ", "), "\n", `\n`)
	if left > 0 {
		text += fmt.Sprintf(" and %d more", left)
	}
	return text
}

func (v *view) checkIndexed() error {
	if v.build.Indexed {
		return nil
	}
	return fmt.Errorf("the functions of %s are not indexed yet; wait for the attach that is running, or run `probe index %s`", v.service, v.build.Path)
}

func (v *view) functions() ([]static.Function, error) {
	if err := v.checkIndexed(); err != nil {
		return nil, err
	}
	return v.Functions(v.build.ID)
}

// measured returns the samples and timings to read.
func (v *view) measured() (*callgraph.Profile, []callgraph.Timing, error) {
	scope, err := v.scope()
	if err != nil {
		return nil, nil, err
	}
	profile, err := v.Profile(scope)
	if err != nil {
		return nil, nil, err
	}
	timings, err := v.Timings(scope)
	return profile, timings, err
}

// scope returns the measurements to read.
func (v *view) scope() (store.Scope, error) {
	scope := store.Scope{Service: v.service, BuildID: v.build.ID, From: v.since}
	if !v.since.IsZero() {
		return scope, nil
	}
	measurements, err := v.Measurements(scope)
	for _, m := range measurements {
		if from := m.To.Add(-defaultWindow); from.After(scope.From) {
			scope.From = from
		}
	}
	return scope, err
}

// matcher accepts the linker names of a resolved function.
func matcher(functions []static.Function, match discovery.Match) func(string) bool {
	names := map[string]bool{match.Name: true}
	for _, id := range match.Functions {
		names[functions[id].Name] = true
	}
	return func(name string) bool { return names[name] }
}

// lookup finds a function by its linker name. One that the index lacks has no place.
func lookup(functions []static.Function, name string) static.Function {
	if i := discovery.Find(functions, name); i >= 0 {
		return functions[i]
	}
	return static.Function{Name: name}
}
