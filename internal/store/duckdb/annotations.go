package duckdb

import (
	"database/sql/driver"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/store"
)

// putAnnotations stores an index's texts, routes and tests.
func (tx *Tx) putAnnotations(key int32, index *static.Index) error {
	return errors.Join(
		tx.appendRows("build_texts", len(index.Texts), func(i int, buf []driver.Value) []driver.Value {
			t := &index.Texts[i]
			literals, _ := json.Marshal(t.Literals) // strings always encode
			return append(buf, key, t.Function, t.Doc, t.Signature, string(literals))
		}),
		tx.appendRows("build_routes", len(index.Routes), func(i int, buf []driver.Value) []driver.Value {
			r := &index.Routes[i]
			return append(buf, key, r.Method, r.Pattern, r.Handler, r.Framework)
		}),
		tx.appendRows("build_tests", len(index.Tests), func(i int, buf []driver.Value) []driver.Value {
			t := &index.Tests[i]
			calls := make([]any, len(t.Calls))
			for i, callee := range t.Calls {
				calls[i] = int64(callee)
			}
			return append(buf, key, t.Package, t.Name, t.File, int64(t.Line), calls)
		}))
}

func (tx *Tx) Graph(buildID string) (*static.Index, error) {
	key, build, err := tx.findBuild(buildID)
	if err != nil {
		return nil, err
	}
	index := &static.Index{Build: build.Build}
	if index.Functions, err = tx.Functions(buildID); err != nil {
		return nil, err
	}
	if index.Edges, err = tx.Edges(buildID); err != nil {
		return nil, err
	}
	if index.Routes, err = tx.Routes(buildID); err != nil {
		return nil, err
	}
	err = tx.each("SELECT package_name, test_name, file_path, line_number, callee_keys FROM build_tests WHERE build_key = ?", []any{key}, func(r *row) {
		test := static.Test{Package: r.text(), Name: r.text(), File: r.text(), Line: int(r.int())}
		for _, callee := range r.ints() {
			test.Calls = append(test.Calls, r.functionKey(callee, &build))
		}
		index.Tests = append(index.Tests, test)
	})
	return index, err
}

func (tx *Tx) Index(buildID string) (*static.Index, error) {
	index, err := tx.Graph(buildID)
	if err != nil {
		return nil, err
	}
	key, build, err := tx.findBuild(buildID)
	if err != nil {
		return nil, err
	}
	err = tx.each("SELECT function_key::BIGINT, doc, signature, literals FROM build_texts WHERE build_key = ?", []any{key}, func(r *row) {
		text := static.Text{Function: r.functionKey(r.int(), &build), Doc: r.text(), Signature: r.text()}
		if err := json.Unmarshal([]byte(r.text()), &text.Literals); err != nil {
			r.err = fmt.Errorf("%w: a function's literals: %w", store.ErrDamaged, err)
		}
		index.Texts = append(index.Texts, text)
	})
	return index, err
}

func (tx *Tx) Routes(buildID string) (routes []static.Route, err error) {
	key, build, err := tx.findBuild(buildID)
	if err != nil {
		return nil, err
	}
	err = tx.each("SELECT method, pattern, handler_key::BIGINT, framework FROM build_routes WHERE build_key = ?", []any{key}, func(r *row) {
		routes = append(routes, static.Route{Method: r.text(), Pattern: r.text(), Handler: r.functionKey(r.int(), &build), Framework: r.text()})
	})
	return routes, err
}

// functionKey checks a stored reference to one of a build's functions.
func (r *row) functionKey(key int64, build *store.BuildRecord) int32 {
	if key < 0 || key >= int64(build.Functions) {
		r.err = fmt.Errorf("%w: function %d is named but not stored", store.ErrDamaged, key)
	}
	return int32(key)
}
