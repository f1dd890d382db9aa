package store

import (
	"context"
	"errors"
	"slices"
)

// IsOfSpans reports whether a build ID is the one under which spans are stored.

func IsOfSpans(buildID string) bool { return buildID == SpanBuild.ID }

// ServiceNames returns the names of some services, in their order.

func ServiceNames(services []Service) (names []string) {
	for _, s := range services {
		names = append(names, s.Name)
	}
	return names
}

// HostsOf returns the hosts of some measurements, sorted and each once.

func HostsOf(measurements []Measurement) (hosts []string) {
	for _, m := range measurements {
		hosts = append(hosts, m.Host)
	}
	slices.Sort(hosts)
	return slices.Compact(hosts)
}

// ListServices reads a database's services. One that was never written has none.
func ListServices(ctx context.Context, db Database) (services []Service, err error) {
	err = db.Read(ctx, func(tx Reader) (err error) {
		services, err = tx.Services()
		return err
	})
	if errors.Is(err, ErrEmpty) {
		return nil, nil
	}
	return services, err
}
