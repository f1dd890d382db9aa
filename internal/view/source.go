package view

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/config"
	"github.com/probe/probe/internal/fleet"
	"github.com/probe/probe/internal/indexer"
	"github.com/probe/probe/internal/present"
	"github.com/probe/probe/internal/store"
	"github.com/probe/probe/internal/target"
)

// Source opens views of one store.
type Source struct {
	// StorePath names the store in messages.
	StorePath string
	Config    config.Config
	Indexer   *indexer.Indexer
	Fleet     *fleet.Fleet
	// Refresh stores what is being measured of a service, or of any if that is not the name of one.
	Refresh func(ctx context.Context, permit access.Permit, service, host string)

	lastSearched atomic.Pointer[searchSubject]
}

// Read runs a query on the selected data. A query that needs an index which is still being
// made is run again when that is there.
func (s *Source) Read(ctx context.Context, permit access.Permit, sel api.Selection, notes *api.Notes, query func(*View) error) error {
	if sel.OrProcess && sel.Service != "" {
		if err := s.Indexer.Adopt(ctx, permit, &sel, notes); err != nil {
			return err
		}
	}
	before := *notes
	return s.Browse(ctx, permit, func(c *Catalog) error {
		*notes = before
		service, err := c.choose(sel, notes)
		if err != nil {
			return err
		}
		v, err := c.View(service, sel, notes)
		if err != nil {
			return err
		}
		v.warnOfUnseen()
		return query(v)
	})
}

// ReadFresh is Read, after storing what is being measured right now.
func (s *Source) ReadFresh(ctx context.Context, permit access.Permit, sel api.Selection, notes *api.Notes, query func(*View) error) error {
	s.Refresh(ctx, permit, sel.Service, sel.Host)
	return s.Read(ctx, permit, sel, notes, query)
}

// Browse runs a query that is not about one service.
func (s *Source) Browse(ctx context.Context, permit access.Permit, query func(*Catalog) error) error {
	return s.ExplainEmpty(s.Indexer.ReadWhenIndexed(ctx, func(tx store.Reader) error {
		services, err := tx.Services()
		if err != nil {
			return err
		}
		return query(&Catalog{source: s, permit: permit, tx: tx, services: services})
	}))
}

// ExplainEmpty adds to store.ErrEmpty what to do about it.
func (s *Source) ExplainEmpty(err error) error {
	if errors.Is(err, store.ErrEmpty) {
		return advice.EmptyStore.Errorf("%w in %s; run %v%v first", store.ErrEmpty, s.StorePath, advice.Attach, advice.Optional(" or %v", advice.Index("")))
	}
	return err
}

// Catalog is the stored services as one caller sees them, inside a transaction.
type Catalog struct {
	source   *Source
	permit   access.Permit
	tx       store.Reader
	services []store.Service // also those that the caller may not read
}

// ErrNotOnHost marks the error for a service that was not measured on the selected host.
// Its words are the middle of that error's message.
var ErrNotOnHost = errors.New("was measured on a host")

// Services returns those that the caller may read, the one stored last first.
func (c *Catalog) Services() []store.Service { return target.Permitted(c.permit, c.services) }

// choose returns the service that a selection means.
func (c *Catalog) choose(sel api.Selection, notes *api.Notes) (string, error) {
	all, names, watched := c.services, store.ServiceNames(c.Services()), c.source.Fleet.Services()
	watched = slices.DeleteFunc(watched, func(name string) bool { return !slices.Contains(names, name) })
	// A service's name may be given without its namespace.
	namespaced := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !strings.HasSuffix(name, "/"+sel.Service) })
	switch name := sel.Service; {
	case slices.Contains(names, name):
		return name, nil
	case slices.Contains(store.ServiceNames(all), name):
		return "", c.permit.Refuse("read the service %q", name)
	case name != "" && len(namespaced) == 1:
		return namespaced[0], nil
	case len(all) > 0 && len(names) == 0 && name == "":
		return "", c.permit.Refuse("read any stored service")
	case len(names) == 0:
		return "", store.ErrEmpty
	case name != "":
		return "", advice.UnknownService.Errorf("no service %q is stored; there are: %s", name, present.ListFirst(names))
	case len(watched) > 1:
		return "", advice.Invalid.Errorf("several services are being watched; choose one with %v: %s", advice.Service, present.ListFirst(watched))
	case len(names) > 1 || !sel.OrProcess:
		notes.Warn("using %s, the service stored last; %v chooses another", names[0], advice.Service)
	}
	return names[0], nil
}

// View returns one of the caller's Services, with the selection's build, host and window.
func (c *Catalog) View(service string, sel api.Selection, notes *api.Notes) (*View, error) {
	if !slices.Contains(store.ServiceNames(c.Services()), service) {
		return nil, c.permit.Refuse("read the service %q", service)
	}
	if !sel.Until.IsZero() && !sel.Since.Before(sel.Until) {
		return nil, advice.Invalid.Errorf("the window ends before it begins; give an until that is later than since")
	}
	builds, err := c.tx.Builds(service)
	if err != nil {
		return nil, err
	}
	v := &View{Service: service, Host: sel.Host, Since: sel.Since, Until: sel.Until, Notes: notes, builds: builds, catalog: c, source: c.source, tx: c.tx}
	if sel.Host != "" || sel.Build == "" && !sel.Until.IsZero() {
		last, err := v.lastMeasuredBuild()
		if err != nil {
			return nil, err
		}
		sel.Build = cmp.Or(sel.Build, last)
	}
	if v.Build, err = v.ChooseBuild(sel.Build); err != nil {
		return nil, err
	}
	if err := c.source.Indexer.Cache.CompleteOwn(c.tx, &v.Build); err != nil {
		return nil, err
	}
	v.Own = indexer.Own(c.source.Config, v.Build.Build)
	return v, nil
}

// lastMeasuredBuild returns the last one on the view's host and before its end, if
// there is one. A host with nothing of the service is an error.
func (v *View) lastMeasuredBuild() (string, error) {
	for _, build := range []string{"", store.SpanBuild.ID} {
		measurements, err := v.Measurements(store.Scope{BuildID: build, To: v.Until})
		if err != nil || len(measurements) > 0 && build != "" {
			return "", err
		} else if len(measurements) > 0 {
			return measurements[0].BuildID, nil
		}
	}
	if v.Host == "" {
		return "", nil
	}
	everywhere, err := v.tx.Measurements(store.Scope{BuildID: v.builds[0].ID, Service: v.Service})
	hosts := cmp.Or(present.ListFirst(store.HostsOf(everywhere)), "none")
	return "", cmp.Or(err, fmt.Errorf("nothing of %s %w %.100q; its hosts are: %s", v.Service, ErrNotOnHost, v.Host, hosts))
}

// ChooseBuild returns the service's build whose ID starts with prefix. That is the newest if it is empty.
func (v *View) ChooseBuild(prefix string) (store.BuildRecord, error) {
	var ids []string
	var matches []store.BuildRecord
	for _, b := range v.builds {
		ids = append(ids, b.ID)
		if strings.HasPrefix(b.ID, prefix) {
			matches = append(matches, b)
		}
	}
	if len(matches) == 1 || len(matches) > 1 && prefix == "" {
		return matches[0], nil
	}
	return store.BuildRecord{}, fmt.Errorf("%d builds of %s start with %q; its builds, newest first, are: %s",
		len(matches), v.Service, prefix, present.ListFirst(ids))
}
