package duckdb

import (
	"database/sql/driver"
	"encoding/json"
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
	key, old := tx.findBuild(index.Build.ID)
	key = tx.putBuild(key, store.BuildRecord{Build: index.Build, Generation: old.Generation + 1, Functions: len(index.Functions)})
	if old.Indexed {
		tx.deleteFrom(indexTables, "build_key = ?", key)
	}
	tx.appendRows("build_functions", len(index.Functions), func(i int, buf []driver.Value) []driver.Value {
		f := &index.Functions[i]
		return append(buf, key, int32(i), f.Name, f.Package, f.File, int64(f.Line), int64(f.EndLine), uint64(f.Offset), uint16(f.Flags))
	})
	tx.appendRows("build_texts", len(index.Texts), func(i int, buf []driver.Value) []driver.Value {
		t := &index.Texts[i]
		literals, _ := json.Marshal(t.Literals) // strings always encode
		return append(buf, key, t.Function, t.Doc, t.Signature, string(literals))
	})
	tx.appendRows("build_routes", len(index.Routes), func(i int, buf []driver.Value) []driver.Value {
		r := &index.Routes[i]
		return append(buf, key, r.Method, r.Pattern, r.Handler, r.Framework)
	})
	tx.appendRows("build_tests", len(index.Tests), func(i int, buf []driver.Value) []driver.Value {
		t := &index.Tests[i]
		calls := make([]any, len(t.Calls))
		for i, callee := range t.Calls {
			calls[i] = int64(callee)
		}
		return append(buf, key, t.Package, t.Name, t.File, int64(t.Line), calls)
	})
	tx.appendRows("build_edges", len(index.Edges), func(i int, buf []driver.Value) []driver.Value {
		e := &index.Edges[i]
		return append(buf, key, e.Caller, e.Callee, uint8(e.Kind), uint8(e.Origin), e.Line, e.Targets)
	})
	return tx.err()
}

func (tx *Tx) Functions(buildID string) ([]static.Function, error) {
	return tx.functions(tx.findBuild(buildID)), tx.err()
}

func (tx *Tx) functions(key int32, build store.BuildRecord) (functions []static.Function) {
	if build.Functions <= 0 {
		return nil
	}
	var last static.Function
	// The rows come in the order of their writing. A sort would need them all in
	// DuckDB's memory.
	tx.each(`SELECT function_key, function_name, package_name, file_path, line_number, end_line, entry_offset, flags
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
	return functions
}

// reuse returns old if it equals s, so that consecutive rows share one string.
func reuse(old, s string) string {
	if s == old {
		return old
	}
	return s
}

func (tx *Tx) EdgesOf(buildID string, functions []int32) ([]static.Edge, error) {
	if len(functions) == 0 {
		return nil, tx.err()
	}
	key, build := tx.findBuild(buildID)
	touching := "caller_key IN " + unnested("$2") + " OR callee_key IN " + unnested("$2")
	return tx.edges(key, build, touching, store.CommaList(slices.Values(functions))), tx.err()
}

func (tx *Tx) edges(key int32, build store.BuildRecord, condition string, args ...any) (edges []static.Edge) {
	tx.each(`SELECT caller_key, callee_key, kind, origin, line_number, targets
		FROM build_edges WHERE build_key = $1 AND (`+condition+`)`, append([]any{key}, args...), func(r *row) {
		edges = append(edges, static.Edge{
			Caller: r.functionKey(int64(next[int32](r)), &build), Callee: r.functionKey(int64(next[int32](r)), &build),
			Kind: static.EdgeKind(next[uint8](r)), Origin: static.Origin(next[uint8](r)), Line: next[int32](r), Targets: next[uint16](r),
		})
	})
	store.SortEdges(edges)
	return edges
}

func (tx *Tx) Graph(buildID string) (*static.Index, error) {
	return tx.graph(tx.findBuild(buildID)), tx.err()
}

func (tx *Tx) graph(key int32, build store.BuildRecord) *static.Index {
	index := &static.Index{Build: build.Build, Functions: tx.functions(key, build), Edges: tx.edges(key, build, "true"), Routes: tx.routes(key, build)}
	tx.each("SELECT package_name, test_name, file_path, line_number, callee_keys FROM build_tests WHERE build_key = ?", []any{key}, func(r *row) {
		test := static.Test{Package: r.text(), Name: r.text(), File: r.text(), Line: int(r.int())}
		for _, callee := range r.ints() {
			test.Calls = append(test.Calls, r.functionKey(callee, &build))
		}
		index.Tests = append(index.Tests, test)
	})
	return index
}

func (tx *Tx) Index(buildID string) (*static.Index, error) {
	key, build := tx.findBuild(buildID)
	index := tx.graph(key, build)
	tx.each("SELECT function_key::BIGINT, doc, signature, literals FROM build_texts WHERE build_key = ?", []any{key}, func(r *row) {
		text := static.Text{Function: r.functionKey(r.int(), &build), Doc: r.text(), Signature: r.text()}
		if err := json.Unmarshal([]byte(r.text()), &text.Literals); err != nil {
			r.err = fmt.Errorf("%w: a function's literals: %w", store.ErrDamaged, err)
		}
		index.Texts = append(index.Texts, text)
	})
	return index, tx.err()
}

func (tx *Tx) Routes(buildID string) ([]static.Route, error) {
	return tx.routes(tx.findBuild(buildID)), tx.err()
}

func (tx *Tx) routes(key int32, build store.BuildRecord) (routes []static.Route) {
	tx.each("SELECT method, pattern, handler_key::BIGINT, framework FROM build_routes WHERE build_key = ?", []any{key}, func(r *row) {
		routes = append(routes, static.Route{Method: r.text(), Pattern: r.text(), Handler: r.functionKey(r.int(), &build), Framework: r.text()})
	})
	return routes
}

// functionKey checks a stored reference to one of a build's functions.
func (r *row) functionKey(key int64, build *store.BuildRecord) int32 {
	if key < 0 || key >= int64(build.Functions) {
		r.err = fmt.Errorf("%w: function %d is named but not stored", store.ErrDamaged, key)
	}
	return int32(key)
}
