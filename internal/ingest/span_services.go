package ingest

import (
	"cmp"
	"context"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/probe/probe/internal/endpoint"
	"github.com/probe/probe/internal/fleet"
	"github.com/probe/probe/internal/present"
	"github.com/probe/probe/internal/store"
	"github.com/probe/probe/internal/target"
)

const (
	// The store's services are read again after storedServicesAge, if it answers in time.
	storedServicesAge, storedServicesWait = time.Minute, time.Second
	maxClaimants                          = 16
)

// spanServices gives spans the name under which probes know their service, so that
// both tell of one service. Where that is in doubt, spans keep their own name.
type spanServices struct {
	store store.Database
	fleet *fleet.Fleet

	mu        sync.Mutex
	processes map[*target.Watched]watchedProcess
	stored    []store.Service
	read      time.Time
	// claims has the names in the spans that seemed to be a probed service's, by that service.
	claims map[string]map[string]spanClaim
}

type spanClaim struct {
	heard  time.Time
	proven bool // one of its spans came from a watched process
}

// spanSender is what a span says of the process that sent it.
type spanSender struct {
	service, bareService, executable, host, container string
	pid                                               int
}

// watchedProcess is what the spans of a watched process would say of it.
type watchedProcess struct {
	service, executable, host, container string
	pid, innerPID                        int
}

// A serviceMatch is the probed service that a sender seems to be.
type serviceMatch struct {
	service string
	proven  bool
}

func senderOf(s *endpoint.Span) spanSender {
	return spanSender{s.Service, s.BareService, s.Executable, s.Host, s.Container, s.PID}
}

// rename changes the service of the spans that are a probed service's.
func (n *spanServices) rename(spans []endpoint.Span) {
	now := time.Now()
	n.mu.Lock()
	defer n.mu.Unlock()
	watched := n.watched()
	for service, claims := range n.claims {
		maps.DeleteFunc(claims, func(_ string, c spanClaim) bool { return now.Sub(c.heard) > spanSilence })
		if len(claims) == 0 {
			delete(n.claims, service)
		}
	}
	// All senders make their claims before any is granted.
	matches := map[spanSender]serviceMatch{}
	for i := range spans {
		sender := senderOf(&spans[i])
		if _, known := matches[sender]; known {
			continue
		}
		match := sender.matchProcess(watched)
		if match.service == "" {
			match = n.matchName(sender, watched, now)
		}
		if maySend := spans[i].MaySend; match.service == "" || maySend != nil && !maySend(match.service) {
			match = serviceMatch{}
		} else {
			n.claim(sender.service, match, now)
		}
		matches[sender] = match
	}
	granted := map[spanSender]string{}
	for sender, match := range matches {
		if match.service != "" && n.grants(sender, match) {
			granted[sender] = match.service
		}
	}
	for i := range spans {
		spans[i].Service = cmp.Or(granted[senderOf(&spans[i])], spans[i].Service)
	}
}

// watched describes the processes that are watched, reading /proc once for each.
func (n *spanServices) watched() []watchedProcess {
	processes := map[*target.Watched]watchedProcess{}
	for _, m := range n.fleet.Watchlist.All() {
		w, known := n.processes[m]
		if p := m.Process; !known {
			namespace, _ := p.Namespace() // a process that has ended matches by its outer pid alone
			w = watchedProcess{m.Service, p.Name(), p.Hostname(), p.Container(), p.PID, int(namespace.PID)}
		}
		processes[m] = w
	}
	n.processes = processes
	return slices.Collect(maps.Values(processes))
}

// matchProcess finds the watched process that has the sender's pid and executable.
func (s spanSender) matchProcess(watched []watchedProcess) serviceMatch {
	var possible []string
	thisHost, _ := os.Hostname()
	for _, w := range watched {
		inContainer := s.container != "" && w.container != ""
		if s.pid == 0 || path.Base(s.executable) != w.executable || inContainer && !strings.HasPrefix(w.container, s.container) {
			continue
		}
		// Many containers have a pid 1 of one name, so an inner pid proves nothing alone.
		// A Collector may have put the machine's name in place of the container's.
		namesHost := s.host != "" && w.host != "" && !sameHost(s.host, thisHost)
		switch {
		case s.pid == w.pid, s.pid == w.innerPID && (inContainer || namesHost && sameHost(s.host, w.host)):
			return serviceMatch{w.service, true}
		case s.pid == w.innerPID && !namesHost:
			possible = append(possible, w.service)
		}
	}
	possible = present.Distinct(possible)
	if len(possible) == 1 {
		return serviceMatch{service: possible[0]}
	}
	return serviceMatch{}
}

// sameHost compares host names without their domains.
func sameHost(a, b string) bool {
	a, _, _ = strings.Cut(a, ".")
	b, _, _ = strings.Cut(b, ".")
	return strings.EqualFold(a, b)
}

// matchName finds the probed service of the sender's name, or else of its name without
// the namespace.
func (n *spanServices) matchName(s spanSender, watched []watchedProcess, now time.Time) serviceMatch {
	if s.bareService != "" && now.Sub(n.read) > storedServicesAge {
		ctx, cancel := context.WithTimeout(n.fleet.Lifetime, storedServicesWait)
		defer cancel()
		// Without an answer the last one stands, and the watches are known all the same.
		_ = n.store.Read(ctx, func(tx store.Reader) error {
			services, err := tx.Services()
			if err == nil {
				n.stored = services
			}
			return err
		})
		n.read = now
	}
	for _, name := range []string{s.service, s.bareService} {
		if name != "" && (slices.ContainsFunc(watched, func(w watchedProcess) bool { return w.service == name }) || len(n.fleet.OnAgents(name, "")) > 0 ||
			slices.ContainsFunc(n.stored, func(stored store.Service) bool { return stored.Name == name && !store.IsOfSpans(stored.Build.ID) })) {
			return serviceMatch{service: name}
		}
	}
	return serviceMatch{}
}

func (n *spanServices) claim(name string, match serviceMatch, now time.Time) {
	if n.claims == nil {
		n.claims = map[string]map[string]spanClaim{}
	}
	if n.claims[match.service] == nil {
		n.claims[match.service] = map[string]spanClaim{}
	}
	claims := n.claims[match.service]
	if old, known := claims[name]; known || len(claims) < maxClaimants {
		claims[name] = spanClaim{now, old.proven || match.proven}
	}
}

// grants reports whether a sender is the service that it seems to be. Without proof it
// must be the only one that seems so, also among the namespaces of earlier runs.
func (n *spanServices) grants(s spanSender, match serviceMatch) bool {
	claims := n.claims[match.service]
	return match.proven || claims[s.service].proven || len(claims) == 1 && !slices.ContainsFunc(n.stored, func(other store.Service) bool {
		return other.Name != s.service && strings.HasSuffix(other.Name, "/"+match.service)
	})
}
