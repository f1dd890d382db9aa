package duckdb

import (
	"errors"
	"time"

	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/store"
)

const buildColumns = `build_id, path, arch, go_version, module, main_package, own_prefix, own_code,
	has_dwarf, source_dir, source_stamp, generation, function_count`

// servicesBuilds has each build with the path at which that service runs it.
const servicesBuilds = `(SELECT * REPLACE (executable AS path) FROM service_builds JOIN builds USING (build_key))`

func (r *row) build() store.BuildRecord {
	b := store.BuildRecord{
		Build: static.Build{
			ID: r.text(), Path: r.text(), Arch: r.text(), GoVersion: r.text(), Module: r.text(),
			MainPackage: r.text(), OwnPrefix: r.text(), OwnCode: r.text(), HasDWARF: next[bool](r), SourceDir: r.text(), SourceStamp: r.text(),
		},
		Generation: int(next[int32](r)), Functions: int(next[int32](r)),
		FirstSeen: r.time(), LastSeen: r.time(),
	}
	b.Indexed = b.Generation > 0
	return b
}

// findBuild returns a build's key, which is 0 if it is not stored.
func (tx *Tx) findBuild(id string) (key int32, b store.BuildRecord) {
	tx.each("SELECT build_key, "+buildColumns+", NULL, NULL FROM builds WHERE build_id = ?",
		[]any{id}, func(r *row) { key, b = next[int32](r), r.build() })
	return key, b
}

// putBuild stores b under key, or under a new key if that is 0.
func (tx *Tx) putBuild(key int32, b store.BuildRecord) int32 {
	if b.ID == "" {
		tx.check(errors.New("a build needs an ID"))
		return 0
	}
	if key == 0 {
		key = int32(tx.number("SELECT max(build_key)::BIGINT FROM builds")) + 1
	} else {
		tx.exec("DELETE FROM builds WHERE build_key = ?", key)
	}
	tx.exec("INSERT INTO builds (build_key, "+buildColumns+") VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
		key, b.ID, b.Path, b.Arch, b.GoVersion, b.Module, b.MainPackage, b.OwnPrefix, b.OwnCode,
		b.HasDWARF, b.SourceDir, b.SourceStamp, b.Generation, b.Functions)
	return key
}

func (tx *Tx) PutService(name string, build static.Build, now time.Time) error {
	if name == "" {
		return tx.fail(errors.New("a service needs a name"))
	}
	key, old := tx.findBuild(build.ID)
	record := old.Seen(build)
	if key == 0 || record != old {
		key = tx.putBuild(key, record)
	}

	var sequence, seen int64
	tx.each("SELECT max(sequence), count(*) FILTER (service_name = ? AND build_key = ?) FROM service_builds",
		[]any{name, key}, func(r *row) { sequence, seen = r.int(), r.int() })
	sql := "INSERT INTO service_builds VALUES ($1, $2, $3, $3, $4, $5)"
	if seen > 0 {
		sql = `UPDATE service_builds SET first_seen = least(first_seen, $3), last_seen = greatest(last_seen, $3), sequence = $4, executable = $5
			WHERE service_name = $1 AND build_key = $2`
	}
	tx.exec(sql, name, key, now, sequence+1, record.Path)
	return tx.err()
}

func (tx *Tx) SetOwner(service string, uid int) error {
	old := tx.number("SELECT coalesce(max(uid), -1) FROM service_owners WHERE service_name = ?", service)
	if old == int64(uid) {
		return tx.err()
	}
	tx.exec("DELETE FROM service_owners WHERE service_name = ?", service)
	if uid >= 0 {
		tx.exec("INSERT INTO service_owners VALUES (?, ?)", service, uid)
	}
	return tx.err()
}

func (tx *Tx) Services() ([]store.Service, error) {
	var services []store.Service
	tx.each(`
		SELECT service_name, `+buildColumns+`, first_seen, last_seen,
		       count(*) FILTER (build_id <> 'spans') OVER (PARTITION BY service_name), measured, last_measured, coalesce(uid, -1)
		FROM `+servicesBuilds+` LEFT JOIN service_owners USING (service_name)
		LEFT JOIN (SELECT service_name, count(*) AS measured, max(to_time) AS last_measured
		           FROM measurements GROUP BY ALL) USING (service_name)
		QUALIFY row_number() OVER (PARTITION BY service_name ORDER BY build_id = 'spans', last_seen DESC, sequence DESC) = 1
		ORDER BY last_seen DESC, sequence DESC`, nil, func(r *row) {
		name, b := r.text(), r.build()
		services = append(services, store.Service{
			Name: name, Build: b.Build, Functions: b.Functions, LastSeen: b.LastSeen,
			Builds: int(r.int()), Measurements: int(r.int()), LastMeasured: r.time(), Owner: int(r.int()),
		})
	})
	return services, tx.err()
}

func (tx *Tx) Builds(service string) ([]store.BuildRecord, error) {
	var builds []store.BuildRecord
	tx.each(`SELECT `+buildColumns+`, first_seen, last_seen
		FROM `+servicesBuilds+`
		WHERE service_name = ? ORDER BY build_id = 'spans', last_seen DESC, sequence DESC`,
		[]any{service}, func(r *row) { builds = append(builds, r.build()) })
	return builds, tx.err()
}

func (tx *Tx) Build(id string) (build store.BuildRecord, found bool, err error) {
	tx.each(`SELECT `+buildColumns+`, min(first_seen), max(last_seen)
		FROM builds LEFT JOIN service_builds USING (build_key) WHERE build_id = ? GROUP BY ALL`,
		[]any{id}, func(r *row) { build, found = r.build(), true })
	return build, found, tx.err()
}
