package web

import (
	"flag"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/api"
)

var update = flag.Bool("update", false, "rewrite static/replies.d.ts from the Go types")

const rewrite = "go test ./internal/web -update"

// tsc checks the page's script against static/replies.d.ts, so that file must say what
// the daemon really sends.
func TestReplyTypesAreThoseOfTheAPI(t *testing.T) {
	const file = "static/replies.d.ts"
	want := typeScript(t)
	if *update {
		if err := os.WriteFile(file, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	got, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(got), want); diff != "" {
		t.Errorf("%s is stale; rewrite it with `%s`, and then run `make lint-web`:\n%s", file, rewrite, diff)
	}
}

// typeScript declares the reply of every operation, and the progress and failures of a call.
func typeScript(t *testing.T) string {
	d := declarations{t: t, constants: constantsIn(t, "../advice"), declared: map[string]map[string]string{"api": {}, "advice": {}}}
	var out strings.Builder
	fmt.Fprintf(&out, "// Code generated from the Go types by `%s`. DO NOT EDIT.\n\n/** The reply of each operation. */\ninterface Replies {\n", rewrite)
	for _, name := range api.Operations() {
		_, reply := api.Lookup(name).New()
		fmt.Fprintf(&out, "  %s: %s;\n", name, d.typeOf(reflect.TypeOf(reply).Elem()))
	}
	out.WriteString("}\n")
	d.typeOf(reflect.TypeFor[api.Progress]())
	d.typeOf(reflect.TypeFor[advice.Failure]())
	for _, namespace := range slices.Sorted(maps.Keys(d.declared)) {
		fmt.Fprintf(&out, "\ndeclare namespace %s {\n", namespace)
		for _, name := range slices.Sorted(maps.Keys(d.declared[namespace])) {
			out.WriteString(d.declared[namespace][name])
		}
		out.WriteString("}\n")
	}
	return out.String()
}

// declarations collects the named types that replies hold.
type declarations struct {
	t *testing.T
	// constants has the values of each enumerated type, by its name.
	constants map[string][]string
	// declared has each type's declaration, by its namespace and name.
	declared map[string]map[string]string
}

// typeOf returns the type of what encoding/json writes for a value that is not nil.
func (d *declarations) typeOf(of reflect.Type) string {
	switch zero := reflect.Zero(of); {
	case of == reflect.TypeFor[time.Time](), of == reflect.TypeFor[[]byte](), of == reflect.TypeFor[string]():
		return "string"
	case zero.CanInt(), zero.CanUint(), zero.CanFloat():
		return "number"
	case of.Kind() == reflect.Bool:
		return "boolean"
	case of.Kind() == reflect.Pointer:
		return d.typeOf(of.Elem())
	case of.Kind() == reflect.Slice:
		return d.typeOf(of.Elem()) + "[]"
	case of.Kind() == reflect.Map:
		return "Record<string, " + d.typeOf(of.Elem()) + ">"
	case of == reflect.TypeFor[struct{}]():
		return "object"
	}
	// Names such as Error and Text are the browser's too, so each is in a namespace. The
	// types of package export join api's, because "export" is a keyword.
	namespace := "api"
	if path.Base(of.PkgPath()) == "advice" {
		namespace = "advice"
	}
	if d.declared[namespace][of.Name()] == "" {
		d.declared[namespace][of.Name()] = "in progress" // since a type may hold itself
		d.declared[namespace][of.Name()] = d.declare(of)
	}
	return namespace + "." + of.Name()
}

func (d *declarations) declare(of reflect.Type) string {
	if values := d.constants[of.Name()]; of.Kind() == reflect.String && values != nil {
		return fmt.Sprintf("  type %s = %s;\n", of.Name(), strings.Join(values, " | "))
	}
	if of.Kind() != reflect.Struct || of.Name() == "" {
		d.t.Fatalf("there is no rule for the TypeScript type of %v", of)
	}
	var embedded []string
	var fields strings.Builder
	for f := range of.Fields() {
		name, options, _ := strings.Cut(f.Tag.Get("json"), ",")
		switch kind := f.Type.Kind(); {
		case !f.IsExported() || name == "-":
		case f.Anonymous && name == "":
			embedded = append(embedded, d.typeOf(f.Type))
		case strings.Contains(options, "omit"):
			fmt.Fprintf(&fields, "    %s?: %s;\n", name, d.typeOf(f.Type))
		case kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Map:
			fmt.Fprintf(&fields, "    %s: %s | null;\n", name, d.typeOf(f.Type))
		default:
			fmt.Fprintf(&fields, "    %s: %s;\n", name, d.typeOf(f.Type))
		}
	}
	heading := of.Name()
	if embedded != nil {
		heading += " extends " + strings.Join(embedded, ", ")
	}
	return fmt.Sprintf("  interface %s {\n%s  }\n", heading, &fields)
}

// constantsIn reads a package's typed constants from its source, since reflection cannot list them.
func constantsIn(t *testing.T, dir string) map[string][]string {
	files, _ := filepath.Glob(filepath.Join(dir, "*.go"))
	constants := map[string][]string{}
	for _, name := range files {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		for node := range ast.Preorder(file) {
			spec, ok := node.(*ast.ValueSpec)
			if !ok || spec.Type == nil || len(spec.Values) != 1 {
				continue
			}
			if literal, ok := spec.Values[0].(*ast.BasicLit); ok {
				typeName := fmt.Sprint(spec.Type)
				constants[typeName] = append(constants[typeName], literal.Value)
			}
		}
	}
	return constants
}
