package store

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/probe/probe/internal/static"
)

// Service sums up what is stored under one name.
type Service struct {
	Name         string
	Build        static.Build // the one seen last
	Functions    int          // in that build
	Builds       int          // without SpanBuild
	Measurements int          // of all builds
	LastSeen     time.Time
	LastMeasured time.Time // zero if never
	Owner        int       // a uid, or -1 for nobody
}

// BuildRecord is what the store knows of a build.
type BuildRecord struct {
	static.Build
	Indexed bool
	// Generation changes with the build's static data and with nothing else,
	// so a reader may keep what it derived from them until then.
	Generation          int
	Functions           int
	FirstSeen, LastSeen time.Time // zero if no service was seen with it
}

// Seen returns the record after its build was seen again. An indexed record takes only
// the new path, and OwnCode if an earlier release of probe left that empty.
func (b BuildRecord) Seen(build static.Build) BuildRecord {
	if !b.Indexed {
		b.Build = build
	}
	b.Path, b.OwnCode = cmp.Or(build.Path, b.Path), cmp.Or(b.OwnCode, build.OwnCode)
	return b
}

// SortEdges puts edges into the order in which a Reader returns them. It is quick on rows
// that are in order already, as they almost always are.
func SortEdges(edges []static.Edge) {
	slices.SortFunc(edges, func(a, b static.Edge) int {
		return cmp.Or(cmp.Compare(a.Caller, b.Caller), cmp.Compare(a.Callee, b.Callee), cmp.Compare(a.Kind, b.Kind))
	})
}

// ServiceNames returns the names of some services, in their order.
func ServiceNames(services []Service) (names []string) {
	for _, s := range services {
		names = append(names, s.Name)
	}
	return names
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
