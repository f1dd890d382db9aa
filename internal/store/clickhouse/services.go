package clickhouse

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/store"
)

// serviceBuild is a row of service_builds: that a service was seen with a build.
type serviceBuild struct {
	serviceBuildKey
	version                   int64
	name, buildID, executable string
	first, last               time.Time
}

type serviceBuildKey struct{ service, build int64 }

func (w *rows) serviceBuild(u *serviceBuild, gone bool) *rows {
	return w.int(u.service, u.build, u.version).bool(gone).text(u.name, u.buildID).time(u.first, u.last).text(u.executable)
}

// serviceBuilds returns the rows that meet a condition on service and build, most recently seen first.
func (s *session) serviceBuilds(where string) (all []serviceBuild) {
	s.each(`SELECT is_gone, service, build, version, service_name, build_id, executable, first_seen, last_seen
		FROM service_builds WHERE `+where+` ORDER BY version DESC LIMIT 1 BY service, build`, func(r *row) {
		gone := r.bool()
		u := serviceBuild{serviceBuildKey{r.int(), r.int()}, r.int(), r.text(), r.text(), r.text(), r.time(), r.time()}
		if !gone {
			all = append(all, u)
		}
	})
	slices.SortFunc(all, func(a, b serviceBuild) int { return cmp.Or(b.last.Compare(a.last), cmp.Compare(b.version, a.version)) })
	return all
}

func (u *serviceBuild) ofSpans() bool { return u.buildID == store.SpanBuild.ID }

// record returns the build as this service has it.
func (u *serviceBuild) record(builds map[int64]build) store.BuildRecord {
	b := builds[u.build].BuildRecord
	b.ID, b.Path, b.FirstSeen, b.LastSeen = u.buildID, u.executable, u.first, u.last
	return b
}

// serviceSeen is the arguments of PutService.
type serviceSeen struct {
	service string
	build   static.Build
	at      time.Time
}

func (s *session) PutService(name string, build static.Build, now time.Time) error {
	s.putServices([]serviceSeen{{name, build, now}})
	return s.err()
}

func (s *session) putServices(seen []serviceSeen) {
	var keys []int64
	for _, one := range seen {
		switch {
		case one.service == "":
			s.check(errors.New("a service needs a name"))
			return
		case one.build.ID == "":
			s.check(errors.New("a build needs an ID"))
			return
		}
		keys = append(keys, keyOf(one.build.ID))
	}
	if len(keys) == 0 {
		return
	}
	builds := s.builds(in("build", keys))
	uses := map[serviceBuildKey]serviceBuild{}
	for _, u := range s.serviceBuilds(in("build", keys)) {
		uses[u.serviceBuildKey] = u
	}
	buildRows, serviceRows := &rows{table: "builds"}, &rows{table: "service_builds"}
	for i, one := range seen {
		b := builds[keys[i]]
		b.BuildRecord = b.Seen(one.build)
		if b != builds[keys[i]] {
			builds[keys[i]] = b
			buildRows.build(&b, s.ids.next(), false)
		}
		u := serviceBuild{serviceBuildKey{keyOf(one.service), keys[i]}, s.ids.next(), one.service, b.ID, b.Path, one.at, one.at}
		if old, found := uses[u.serviceBuildKey]; found {
			times := []time.Time{old.first, old.last, one.at}
			u.first, u.last = slices.MinFunc(times, time.Time.Compare), slices.MaxFunc(times, time.Time.Compare)
		}
		uses[u.serviceBuildKey] = u
		serviceRows.serviceBuild(&u, false)
	}
	s.insert(buildRows)
	s.insert(serviceRows)
}

func (s *session) SetOwner(service string, uid int) error {
	s.insert((&rows{table: "service_owners"}).int(keyOf(service), s.ids.next(), int64(max(uid, -1))))
	return s.err()
}

func (s *session) Services() ([]store.Service, error) {
	var uses []serviceBuild
	var builds map[int64]build
	newest, counts := map[int64]*serviceBuild{}, map[int64]int{}
	measured, owners := map[int64]store.Service{}, map[int64]int{}
	concurrently(func() {
		uses = s.serviceBuilds("1")
		for i := range uses {
			u := &uses[i]
			if old := newest[u.service]; old == nil || old.ofSpans() {
				newest[u.service] = u
			}
			if !u.ofSpans() {
				counts[u.service]++
			}
		}
		keys := map[int64]bool{}
		for _, u := range newest {
			keys[u.build] = true
		}
		builds = s.builds(in("build", slices.Collect(maps.Keys(keys))))
	}, func() {
		h := s.readWatermarks()
		s.each(fmt.Sprintf("SELECT service, toInt64(uniqExact(measurement)), max(to_time) FROM measurements WHERE to_time >= %d GROUP BY service", h.dataBefore), func(r *row) {
			service := r.int()
			measured[service] = store.Service{Measurements: int(r.int()), LastMeasured: r.time()}
		})
	}, func() {
		s.each("SELECT service, argMax(uid, version) FROM service_owners GROUP BY service", func(r *row) {
			service := r.int()
			owners[service] = int(r.int())
		})
	})
	var services []store.Service
	for i := range uses {
		if u := &uses[i]; newest[u.service] == u {
			service, b := measured[u.service], u.record(builds)
			service.Name, service.Build, service.Functions, service.Builds, service.LastSeen = u.name, b.Build, b.Functions, counts[u.service], u.last
			service.Owner = -1
			if uid, owned := owners[u.service]; owned {
				service.Owner = uid
			}
			services = append(services, service)
		}
	}
	return services, s.err()
}

func (s *session) Builds(service string) ([]store.BuildRecord, error) {
	where := fmt.Sprintf("service = %d", keyOf(service))
	uses := s.serviceBuilds(where)
	if len(uses) == 0 {
		return nil, s.err()
	}
	builds := s.builds("build IN (SELECT build FROM service_builds WHERE " + where + ")")
	var records, spans []store.BuildRecord
	for _, u := range uses {
		if u.ofSpans() {
			spans = append(spans, u.record(builds))
		} else {
			records = append(records, u.record(builds))
		}
	}
	return append(records, spans...), s.err()
}
