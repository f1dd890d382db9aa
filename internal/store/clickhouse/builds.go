package clickhouse

import (
	"fmt"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/store"
)

// build is a row of builds. It names the attempts whose rows are its static data,
// and is written after those, so they appear whole or not at all.
type build struct {
	store.BuildRecord        // without times
	index, search, documents int64
}

func (w *rows) build(b *build, version int64, gone bool) *rows {
	return w.int(keyOf(b.ID), version).bool(gone).text(b.ID, b.Path, b.Arch, b.GoVersion, b.Module, b.MainPackage, b.OwnPrefix, b.OwnCode).
		bool(b.HasDWARF).text(b.SourceDir, b.SourceStamp).int(int64(b.Generation), int64(b.Functions), b.index, b.search, b.documents)
}

func (s *session) putBuild(b *build) {
	s.insert((&rows{table: "builds"}).build(b, s.ids.next(), false))
}

// builds returns the builds that meet a condition on the column build, keyed by that column.
func (s *session) builds(where string) map[int64]build {
	s.publishIndex()
	all := map[int64]build{}
	s.each(`SELECT build, is_gone, build_id, path, arch, go_version, module, main_package, own_prefix, own_code, has_dwarf, source_dir, source_stamp,
		generation, function_count, index_attempt, search_attempt, documents_attempt
		FROM builds WHERE `+where+` ORDER BY version DESC LIMIT 1 BY build`, func(r *row) {
		key, gone := r.int(), r.bool()
		b := build{store.BuildRecord{
			Build: static.Build{
				ID: r.text(), Path: r.text(), Arch: r.text(), GoVersion: r.text(), Module: r.text(), MainPackage: r.text(),
				OwnPrefix: r.text(), OwnCode: r.text(), HasDWARF: r.bool(), SourceDir: r.text(), SourceStamp: r.text(),
			},
			Generation: int(r.int()), Functions: int(r.int()),
		}, r.int(), r.int(), r.int()}
		b.Indexed = b.Generation > 0
		if !gone {
			all[key] = b
		}
	})
	return all
}

// findBuild returns a build, which is zero if it is not stored.
func (s *session) findBuild(id string) build {
	return s.builds(fmt.Sprintf("build = %d", keyOf(id)))[keyOf(id)]
}

func (s *session) needBuild(id string) build {
	b := s.findBuild(id)
	if b.ID == "" {
		s.check(fmt.Errorf("build %q is not stored", id))
	}
	return b
}

func (s *session) Build(id string) (record store.BuildRecord, found bool, err error) {
	b := s.findBuild(id)
	if b.ID == "" {
		return record, false, s.err()
	}
	for i, u := range s.serviceBuilds(fmt.Sprintf("build = %d", keyOf(id))) {
		if i == 0 || u.first.Before(b.FirstSeen) {
			b.FirstSeen = u.first
		}
		b.LastSeen = callgraph.Later(b.LastSeen, u.last)
	}
	return b.BuildRecord, s.err() == nil, s.err()
}
