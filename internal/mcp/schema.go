package mcp

import (
	"cmp"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/probe/probe/internal/api"
)

// schema is a JSON Schema.
type schema map[string]any

func object(properties schema, required []string) schema {
	s := schema{"type": "object", "properties": properties}
	if len(required) > 0 {
		s["required"] = required
	}
	return s
}

func (s schema) encode() json.RawMessage {
	encoded, _ := json.Marshal(s) // it holds only strings, booleans, lists and schemas
	return encoded
}

// outputSchema describes what encoding/json makes of any of some structs, with
// the additions. It allows further properties, because a daemon may be newer than
// its client.
//
// The libraries' generators refuse a recursive type, or take a nil for absent.
func outputSchema(replies ...any) json.RawMessage {
	d := describer{open: map[reflect.Type]bool{}, defs: schema{}}
	all := schema{}
	var common []string
	for i, reply := range replies {
		properties, required := d.fields(reflect.TypeOf(reply))
		maps.Copy(all, properties)
		if i == 0 {
			common = required
		}
		common = slices.DeleteFunc(common, func(name string) bool { return !slices.Contains(required, name) })
	}
	added, required := d.fields(reflect.TypeFor[additions]())
	maps.Copy(all, added)
	s := object(all, append(common, required...))
	if len(d.defs) > 0 {
		s["$defs"] = d.defs
	}
	return s.encode()
}

type describer struct {
	open map[reflect.Type]bool // the structs that are being described
	defs schema                // those that hold themselves, by name
}

func (d *describer) describe(t reflect.Type) schema {
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[time.Time](), kind == reflect.String:
		return schema{"type": "string"}
	case kind == reflect.Bool:
		return schema{"type": "boolean"}
	case kind >= reflect.Int && kind <= reflect.Uint64:
		return schema{"type": "integer"}
	case kind == reflect.Float32, kind == reflect.Float64:
		return schema{"type": "number"}
	case kind == reflect.Pointer:
		return nullable(d.describe(t.Elem()))
	case t == reflect.TypeFor[[]byte]():
		return nullable(schema{"type": "string"})
	case kind == reflect.Slice:
		return nullable(schema{"type": "array", "items": d.describe(t.Elem())})
	case kind == reflect.Map:
		return nullable(schema{"type": "object", "additionalProperties": d.describe(t.Elem())})
	case kind != reflect.Struct:
		return schema{}
	}
	reference := schema{"$ref": "#/$defs/" + t.Name()}
	if d.open[t] {
		d.defs[t.Name()] = schema{} // until its description is complete
		return reference
	}
	d.open[t] = true
	defer delete(d.open, t)
	s := object(d.fields(t))
	if d.defs[t.Name()] == nil {
		return s
	}
	d.defs[t.Name()] = s
	return reference
}

func nullable(s schema) schema {
	if name, ok := s["type"].(string); ok {
		s["type"] = []string{name, "null"}
		return s
	}
	return schema{"anyOf": []schema{s, {"type": "null"}}}
}

// fields flattens embedded structs. No reply has two fields of one name.
func (d *describer) fields(t reflect.Type) (properties schema, required []string) {
	properties = schema{}
	for f := range t.Fields() {
		name, options, _ := strings.Cut(f.Tag.Get("json"), ",")
		switch {
		case f.Anonymous && name == "" && f.Type.Kind() == reflect.Struct:
			inner, needed := d.fields(f.Type)
			maps.Copy(properties, inner)
			required = append(required, needed...)
		case t == reflect.TypeFor[api.Notes]() && (f.Name == "NextSteps" || f.Name == "Advice"): // which the additions replace
		case f.IsExported() && name != "-":
			name = cmp.Or(name, f.Name)
			properties[name] = d.describe(f.Type)
			if !strings.Contains(options, "omit") {
				required = append(required, name)
			}
		}
	}
	return properties, required
}
