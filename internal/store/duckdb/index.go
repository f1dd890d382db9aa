package duckdb

import (
	"database/sql/driver"
	"fmt"
	"slices"

	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/store"
)

// indexTables hold the static data of builds.
var indexTables = []string{"build_functions", "build_edges", "build_texts", "build_routes", "build_tests", "build_search", "build_documents"}

func (tx *Tx) PutIndex(index *static.Index) error {
	if err := store.CheckIndex(index); err != nil {
		return tx.fail(err)
	}
	key, old, err := tx.findBuild(index.Build.ID)
	if err != nil {
		return err
	}
	key, err = tx.putBuild(key, store.BuildRecord{Build: index.Build, Generation: old.Generation + 1, Functions: len(index.Functions)})
	if err != nil {
		return err
	}
	if old.Indexed {
		if err := tx.deleteFrom(indexTables, "build_key = ?", key); err != nil {
			return err
		}
	}
	err = tx.appendRows("build_functions", len(index.Functions), func(i int, buf []driver.Value) []driver.Value {
		f := &index.Functions[i]
		return append(buf, key, int32(i), f.Name, f.Package, f.File, int64(f.Line), int64(f.EndLine), uint64(f.Offset), uint16(f.Flags))
	})
	if err != nil {
		return err
	}
	if err := tx.putAnnotations(key, index); err != nil {
		return err
	}
	return tx.appendRows("build_edges", len(index.Edges), func(i int, buf []driver.Value) []driver.Value {
		e := &index.Edges[i]
		return append(buf, key, e.Caller, e.Callee, uint8(e.Kind), uint8(e.Origin), e.Line, e.Targets)
	})
}

func (tx *Tx) Functions(buildID string) ([]static.Function, error) {
	key, build, err := tx.findBuild(buildID)
	if err != nil || build.Functions <= 0 {
		return nil, err
	}
	var functions []static.Function
	var last static.Function
	// The rows come in the order of their writing. A sort would need them all in
	// DuckDB's memory.
	err = tx.each(`SELECT function_key, function_name, package_name, file_path, line_number, end_line, entry_offset, flags
		FROM build_functions WHERE build_key = ?`, []any{key}, func(r *row) {
		if int(next[int32](r)) != len(functions) {
			r.err = fmt.Errorf("%w: functions are out of order", store.ErrDamaged)
		}
		last = static.Function{
			Name: r.text(), Package: reuse(last.Package, r.text()), File: reuse(last.File, r.text()), Line: int(r.int()), EndLine: int(r.int()),
			Offset: dwarf.Offset(next[uint64](r)), Flags: static.Flags(next[uint16](r)),
		}
		functions = append(functions, last)
	})
	return functions, err
}

// reuse returns old if it equals s, so that consecutive rows share one string.
func reuse(old, s string) string {
	if s == old {
		return old
	}
	return s
}

// Edges returns the edges of a build, sorted by caller, callee and kind.
func (tx *Tx) Edges(buildID string) ([]static.Edge, error) {
	return tx.edges(buildID, "true")
}

func (tx *Tx) EdgesOf(buildID string, functions []int32) ([]static.Edge, error) {
	if len(functions) == 0 {
		return nil, nil
	}
	return tx.edges(buildID,
		"caller_key IN "+unnested("$2")+" OR callee_key IN "+unnested("$2"), commaList(slices.Values(functions)))
}

func (tx *Tx) edges(buildID, condition string, args ...any) ([]static.Edge, error) {
	key, build, err := tx.findBuild(buildID)
	if err != nil {
		return nil, err
	}
	var edges []static.Edge
	err = tx.each(`SELECT caller_key, callee_key, kind, origin, line_number, targets
		FROM build_edges WHERE build_key = $1 AND (`+condition+`)`, append([]any{key}, args...), func(r *row) {
		e := static.Edge{
			Caller: next[int32](r), Callee: next[int32](r),
			Kind: static.EdgeKind(next[uint8](r)), Origin: static.Origin(next[uint8](r)), Line: next[int32](r), Targets: next[uint16](r),
		}
		if min(e.Caller, e.Callee) < 0 || int(max(e.Caller, e.Callee)) >= build.Functions {
			r.err = fmt.Errorf("%w: an edge names a function that is not stored", store.ErrDamaged)
		}
		edges = append(edges, e)
	})
	store.SortEdges(edges)
	return edges, err
}
