package clickhouse

import (
	"fmt"
	"slices"
	"sync"

	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/store"
)

// staticTables hold the static data of builds. Each row names the attempt that wrote it.
var staticTables = []string{"build_functions", "build_edges", "build_texts", "build_routes", "build_tests", "build_search", "build_documents"}

// searchChunkBytes is the size of the rows that a search index is cut into, because a
// merge holds thousands of rows in memory.
const searchChunkBytes = 4096

// insertStatic inserts the rows of an attempt, which nothing reads until a build names it.
func (s *session) insertStatic(attempt int64, tables ...*rows) {
	s.insert((&rows{table: "build_attempts"}).int(attempt))
	s.insert(tables...)
}

func (s *session) PutIndex(index *static.Index) error {
	if err := store.CheckIndex(index); err != nil {
		return s.fail(err)
	}
	old := s.findBuild(index.Build.ID)
	id := s.ids.next()
	functions, edges := &rows{table: "build_functions"}, &rows{table: "build_edges"}
	texts, routes, tests := &rows{table: "build_texts"}, &rows{table: "build_routes"}, &rows{table: "build_tests"}
	for i, f := range index.Functions {
		functions.int(id).int32(int32(i)).text(f.Name, f.Package, f.File).int(int64(f.Line), int64(f.EndLine), int64(f.Offset)).int32(int32(f.Flags))
	}
	for _, e := range index.Edges {
		edges.int(id).int32(e.Caller, e.Callee).byte(uint8(e.Kind)).byte(uint8(e.Origin)).int32(e.Line, int32(e.Targets))
	}
	for i, t := range index.Texts {
		texts.int(id).int32(int32(i), t.Function).text(t.Doc, t.Signature).length(len(t.Literals)).text(t.Literals...)
	}
	for i, r := range index.Routes {
		routes.int(id).int32(int32(i)).text(r.Method, r.Pattern).int32(r.Handler).text(r.Framework)
	}
	for i, t := range index.Tests {
		tests.int(id).int32(int32(i)).text(t.Package, t.Name, t.File).int(int64(t.Line)).length(len(t.Calls)).int32(t.Calls...)
	}
	s.insertStatic(id, functions, edges, texts, routes, tests)
	s.indexed = &build{BuildRecord: store.BuildRecord{Build: index.Build, Generation: old.Generation + 1, Functions: len(index.Functions)}, index: id}
	return s.err()
}

// publishIndex makes the last PutIndex visible.
func (s *session) publishIndex() {
	if b := s.indexed; b != nil {
		s.indexed = nil
		s.putBuild(b)
	}
}

func (s *session) PutSearchIndex(buildID string, content []byte) error {
	b := s.indexed
	if b == nil || b.ID != buildID {
		b = new(s.needBuild(buildID))
	}
	id, parts := s.ids.next(), &rows{table: "build_search"}
	for i, part := range slices.Collect(slices.Chunk(content, searchChunkBytes)) {
		parts.int(id).int32(int32(i)).blob(part)
	}
	s.insertStatic(id, parts)
	b.search, s.indexed = id, b
	s.publishIndex()
	return s.err()
}

func (s *session) SearchIndex(buildID string) (content []byte, err error) {
	b := s.findBuild(buildID)
	if b.search == 0 {
		return nil, s.err()
	}
	s.each(fmt.Sprintf("SELECT content FROM build_search WHERE attempt = %d ORDER BY place", b.search),
		func(r *row) { content = append(content, r.blob()...) })
	return content, s.err()
}

// indexReader fills in parts of one build's index.
type indexReader struct {
	*session
	from  build
	index static.Index
}

func (s *session) readIndex(buildID string, parts ...func(*indexReader)) *static.Index {
	b := s.findBuild(buildID)
	x := &indexReader{session: s, from: b, index: static.Index{Build: b.Build}}
	if !b.Indexed {
		return &x.index
	}
	var group sync.WaitGroup
	for _, part := range parts {
		group.Go(func() { part(x) })
	}
	group.Wait()
	return &x.index
}

func (x *indexReader) inOrder(columns, table string, fn func(*row)) {
	x.each(fmt.Sprintf("SELECT %s FROM %s WHERE attempt = %d ORDER BY place", columns, table, x.from.index), fn)
}

// function reads a reference to one of the build's functions.
func (x *indexReader) function(r *row) int32 {
	key := r.int32()
	if key < 0 || int(key) >= x.from.Functions {
		r.err = fmt.Errorf("function %d is named but not stored", key)
	}
	return key
}

func (x *indexReader) functions() {
	var last static.Function
	x.inOrder("function_name, package_name, file_path, line_number, end_line, entry_offset, flags", "build_functions", func(r *row) {
		last = static.Function{
			Name: r.text(), Package: r.textLike(last.Package), File: r.textLike(last.File), Line: int(r.int()), EndLine: int(r.int()),
			Offset: dwarf.Offset(r.int()), Flags: static.Flags(r.int32()),
		}
		x.index.Functions = append(x.index.Functions, last)
	})
	if len(x.index.Functions) != x.from.Functions {
		x.check(fmt.Errorf("it has %d of the %d functions of build %q; index the build again", len(x.index.Functions), x.from.Functions, x.from.ID))
	}
}

func (x *indexReader) edges() { x.edgesWhere("1") }

func (x *indexReader) edgesWhere(condition string) {
	x.each(fmt.Sprintf("SELECT caller, callee, kind, origin, line_number, targets FROM build_edges WHERE attempt = %d AND %s", x.from.index, condition), func(r *row) {
		x.index.Edges = append(x.index.Edges, static.Edge{
			Caller: x.function(r), Callee: x.function(r), Kind: static.EdgeKind(r.byte()), Origin: static.Origin(r.byte()), Line: r.int32(), Targets: uint16(r.int32()),
		})
	})
	store.SortEdges(x.index.Edges)
}

func (x *indexReader) routes() {
	x.inOrder("method, pattern, handler, framework", "build_routes", func(r *row) {
		x.index.Routes = append(x.index.Routes, static.Route{Method: r.text(), Pattern: r.text(), Handler: x.function(r), Framework: r.text()})
	})
}

func (x *indexReader) tests() {
	x.inOrder("package_name, test_name, file_path, line_number, callees", "build_tests", func(r *row) {
		x.index.Tests = append(x.index.Tests, static.Test{
			Package: r.text(), Name: r.text(), File: r.text(), Line: int(r.int()), Calls: array(r, func() int32 { return x.function(r) }),
		})
	})
}

func (x *indexReader) texts() {
	x.inOrder("function_key, doc, signature, literals", "build_texts", func(r *row) {
		x.index.Texts = append(x.index.Texts, static.Text{Function: x.function(r), Doc: r.text(), Signature: r.text(), Literals: array(r, r.text)})
	})
}

func (s *session) Functions(buildID string) ([]static.Function, error) {
	return s.readIndex(buildID, (*indexReader).functions).Functions, s.err()
}

func (s *session) EdgesOf(buildID string, functions []int32) ([]static.Edge, error) {
	if len(functions) == 0 {
		return nil, s.err()
	}
	index := s.readIndex(buildID, func(x *indexReader) {
		x.edgesWhere(anyOf([]string{in("caller", functions), in("callee", functions)}))
	})
	return index.Edges, s.err()
}

func (s *session) Routes(buildID string) ([]static.Route, error) {
	return s.readIndex(buildID, (*indexReader).routes).Routes, s.err()
}

func (s *session) Graph(buildID string) (*static.Index, error) {
	return s.readIndex(buildID, (*indexReader).functions, (*indexReader).edges, (*indexReader).routes, (*indexReader).tests), s.err()
}

func (s *session) Index(buildID string) (*static.Index, error) {
	return s.readIndex(buildID, (*indexReader).functions, (*indexReader).edges, (*indexReader).routes, (*indexReader).tests, (*indexReader).texts), s.err()
}
