package main

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/config"
	"github.com/probe/probe/internal/fixture"
)

var documentedViews = []string{"functions", "call_graph", "function_metrics", "routes", "stack_samples", "endpoint_metrics", "cross_service_calls"}

// surface returns, sorted, a line for each thing that a program can depend on. A
// change that keeps such programs working only adds lines.
func surface(t *testing.T) (lines []string) {
	add := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	root := (&app{}).root()
	root.InitDefaultCompletionCmd()
	for _, cmd := range append(root.Commands(), root) {
		add("command %s", cmd.CommandPath())
		cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
			if add("flag %s --%s %s default %q", cmd.CommandPath(), f.Name, f.Value.Type(), f.DefValue); f.Shorthand != "" {
				add("flag %s -%s is --%s", cmd.CommandPath(), f.Shorthand, f.Name)
			}
		})
	}

	types := fieldLister{"json", map[reflect.Type]bool{}, add}
	for _, name := range api.Operations() {
		request, reply := api.Lookup(name).New()
		add("operation %s", name)
		types.list("request "+name+" ", reflect.TypeOf(request))
		types.list("reply "+name+" ", reflect.TypeOf(reply))
	}
	types.list("reply sql ", reflect.TypeFor[api.SQLReply]())
	fieldLister{"yaml", map[reflect.Type]bool{}, add}.list("setting ", reflect.TypeFor[config.Config]())

	sh := newShell(t)
	for _, set := range []string{"core", "all"} {
		a, _ := sh.assistant(t, "--tools", set)
		tools, err := a.ListTools(t.Context(), nil)
		check(t, err)
		for _, tool := range tools.Tools {
			input := recode[struct {
				Required   []string
				Properties map[string]struct {
					Type    string
					Default any
					Enum    []string
				}
			}](t, tool.InputSchema)
			add("tool %s in %s, requiring %v", tool.Name, set, slices.Sorted(slices.Values(input.Required)))
			for name, p := range input.Properties {
				add("argument %s %s %s default %v", tool.Name, name, p.Type, p.Default)
				for _, value := range p.Enum {
					add("argument %s %s takes %s", tool.Name, name, value)
				}
			}
		}
	}

	sh.run(t, "index", built(t, "hot", fixture.Default), "--no-source")
	for _, view := range documentedViews {
		for _, column := range sh.rows(t, "DESCRIBE "+view) {
			add("column %s.%s %s", view, column[0], column[1])
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(lines)))
}

// fieldLister adds a line for each field of a type, by the names in some tag.
type fieldLister struct {
	tag    string
	inside map[reflect.Type]bool
	add    func(format string, args ...any)
}

func (l fieldLister) list(path string, of reflect.Type) {
	switch kind := of.Kind(); {
	case kind == reflect.Pointer:
		l.list(path, of.Elem())
	case of == reflect.TypeFor[time.Time]() || of == reflect.TypeFor[[]byte]():
		l.add("%s string", path)
	case kind == reflect.Slice:
		l.list(path+"[]", of.Elem())
	case kind == reflect.Map:
		l.list(path+"{}", of.Elem())
	case kind >= reflect.Int && kind <= reflect.Uint64:
		l.add("%s integer", path)
	case kind != reflect.Struct:
		l.add("%s %s", path, kind)
	case l.inside[of]:
		l.add("%s as above", path)
	default:
		l.inside[of] = true
		defer delete(l.inside, of)
		for field := range of.Fields() {
			switch name, _, _ := strings.Cut(field.Tag.Get(l.tag), ","); {
			case field.Anonymous && name == "":
				l.list(path, field.Type)
			case !field.IsExported() || name == "-":
			case strings.HasSuffix(path, " "):
				l.list(path+name, field.Type)
			default:
				l.list(path+"."+name, field.Type)
			}
		}
	}
}
