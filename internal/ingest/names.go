package ingest

import (
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/probe/probe/internal/endpoint"
	"github.com/probe/probe/internal/store"
)

const (
	// Each agent bounds its own names. These bound those of all together.
	maxReportedServices   = 10_000
	maxEndpointsOfService = 1000
	forgetNamesAfter      = 24 * time.Hour
	forgetNamesEvery      = time.Hour
)

// nameLimit bounds the services that agents report, and the endpoints of each.
type nameLimit struct {
	mu       sync.Mutex
	services map[string]*seenNames
	swept    time.Time
}

type seenNames struct {
	last      time.Time
	endpoints map[string]time.Time // when each was last reported
}

// admit refuses a service that is one too many.
func (l *nameLimit) admit(service string, now time.Time) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, err := l.of(service, now)
	return err
}

func (l *nameLimit) of(service string, now time.Time) (*seenNames, error) {
	if now.Sub(l.swept) > forgetNamesEvery {
		l.swept = now
		maps.DeleteFunc(l.services, func(_ string, s *seenNames) bool {
			maps.DeleteFunc(s.endpoints, func(_ string, last time.Time) bool { return now.Sub(last) > forgetNamesAfter })
			return now.Sub(s.last) > forgetNamesAfter
		})
	}
	if l.services == nil {
		l.services = map[string]*seenNames{}
	}
	if l.services[service] == nil {
		if len(l.services) >= maxReportedServices {
			return nil, fmt.Errorf("%d services were reported in the last day, which is the limit", maxReportedServices)
		}
		l.services[service] = &seenNames{endpoints: map[string]time.Time{}}
	}
	l.services[service].last = now
	return l.services[service], nil
}

// apply renames the endpoints of a flush that are too many. Their requests still count.
func (l *nameLimit) apply(f *store.Flush, now time.Time) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	seen, err := l.of(f.Measurement.Service, now)
	if err != nil {
		return err
	}
	limit := func(name *string) {
		if _, known := seen.endpoints[*name]; known || *name != "" && len(seen.endpoints) < maxEndpointsOfService {
			seen.endpoints[*name] = now
		} else if *name != "" {
			*name = endpoint.Other
		}
	}
	for _, p := range f.Periods {
		if t := p.Traffic; t != nil {
			all := t.Endpoints
			t.Endpoints = nil
			for _, e := range all {
				limit(&e.Name)
				if e.Name == endpoint.Other {
					e.Handler = ""
				}
				t.Add(e)
			}
		}
		if p.Profile != nil {
			for i := range p.Profile.Samples {
				limit(&p.Profile.Samples[i].Endpoint)
			}
		}
	}
	for i := range f.Links {
		limit(&f.Links[i].Endpoint)
	}
	return nil
}
