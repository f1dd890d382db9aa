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
	encoded, err := json.Marshal(s)
	if err != nil {
		panic(err)
	}
	return encoded
}

// outputSchema describes what encoding/json makes of any of some structs, with
// the additions. It allows further properties, because a daemon may be newer than
// its client.
//
// The libraries' generators refuse a recursive type, or take a nil for absent.
func outputSchema(replies ...any) json.RawMessage {
	d := describer{open: map[reflect.Type]bool{}, recursive: map[reflect.Type]bool{}, defs: schema{}}
	all := schema{}
	var common []string
	for i, reply := range replies {
		properties, required := d.fields(reflect.TypeOf(reply))
		if maps.Copy(all, properties); i == 0 {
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
	// open has the structs that are being described, and recursive those of them
	// that were met again.
	open, recursive map[reflect.Type]bool
	defs            schema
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
	if d.open[t] {
		d.recursive[t] = true
	} else {
		d.open[t] = true
		s := object(d.fields(t))
		if d.open[t] = false; !d.recursive[t] {
			return s
		}
		d.defs[t.Name()] = s
	}
	return schema{"$ref": "#/$defs/" + t.Name()}
}

func nullable(s schema) schema {
	if name, ok := s["type"].(string); ok {
		s["type"] = []string{name, "null"}
		return s
	}
	return schema{"anyOf": []schema{s, {"type": "null"}}}
}

// fields flattens embedded structs, whose fields give way to the outer one's.
func (d *describer) fields(t reflect.Type) (properties schema, required []string) {
	properties = schema{}
	var embedded []reflect.Type
	for f := range t.Fields() {
		name, options, _ := strings.Cut(f.Tag.Get("json"), ",")
		switch {
		case f.Anonymous && name == "" && f.Type.Kind() == reflect.Struct:
			embedded = append(embedded, f.Type)
		case t == reflect.TypeFor[api.Notes]() && (f.Name == "NextSteps" || f.Name == "Advice"): // which the additions replace
		case f.IsExported() && name != "-":
			name = cmp.Or(name, f.Name)
			if properties[name] = d.describe(f.Type); !strings.Contains(options, "omit") {
				required = append(required, name)
			}
		}
	}
	for _, inner := range embedded {
		more, needed := d.fields(inner)
		for _, name := range slices.Sorted(maps.Keys(more)) {
			if properties[name] != nil {
				continue
			}
			if properties[name] = more[name]; slices.Contains(needed, name) {
				required = append(required, name)
			}
		}
	}
	return properties, required
}
