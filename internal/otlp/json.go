package otlp

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unsafe"

	"github.com/tidwall/gjson"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
)

// decodeJSON reads OTLP's JSON, which differs from protobuf's own in its hex ids.
func decodeJSON(request []byte, each func(*resource, *rawSpan) error) error {
	// gjson expects valid JSON. encoding/json also bounds its depth, and explains what is wrong.
	if !json.Valid(request) {
		return json.Unmarshal(request, new(struct{}))
	}
	var span rawSpan
	text := unsafe.String(unsafe.SliceData(request), len(request)) // which saves a copy of 8 MiB
	return value(gjson.Parse(strings.TrimSpace(text))).list("resourceSpans", func(group value) error {
		var a attributes
		err := group.member("resource", func(v value) error { return v.list("attributes", a.readJSON) })
		if err != nil {
			return err
		}
		var from *resource // made for its first span
		return group.list("scopeSpans", func(scope value) error {
			scopeName, err := scope.scopeName()
			if err != nil {
				return err
			}
			return scope.list("spans", func(object value) error {
				span = rawSpan{scope: scopeName}
				if err := object.members(span.readJSON); err != nil {
					return err
				}
				if from == nil {
					from = a.resource()
				}
				return each(from, &span)
			})
		})
	})
}

// scopeName reads the name of the instrumentation from a ScopeSpans.
func (v value) scopeName() (name string, err error) {
	err = v.member("scope", func(scope value) error {
		return scope.member("name", func(v value) (err error) {
			name, err = v.scalar()
			return err
		})
	})
	return name, err
}

func (r *rawSpan) readJSON(key string, v value) (err error) {
	switch key {
	case "traceId":
		r.trace, err = v.id()
	case "spanId":
		r.id, err = v.id()
	case "parentSpanId":
		r.parent, err = v.id()
	case "name":
		r.name, err = v.scalar()
	case "traceState":
		r.traceState, err = v.scalar()
	case "flags":
		r.flags, err = v.unsigned()
	case "kind":
		r.kind, err = enum[tracepb.Span_SpanKind](v, tracepb.Span_SpanKind_value)
	case "startTimeUnixNano":
		r.start, err = v.unsigned()
	case "endTimeUnixNano":
		r.end, err = v.unsigned()
	case "attributes":
		err = v.elements(r.attributes.readJSON)
	case "status":
		err = v.member("code", func(v value) (err error) {
			r.status, err = enum[tracepb.Status_StatusCode](v, tracepb.Status_StatusCode_value)
			return err
		})
	}
	return err
}

// readJSON reads a KeyValue.
func (a *attributes) readJSON(pair value) error {
	var name string
	var content value
	err := pair.members(func(key string, v value) (err error) {
		switch key {
		case "key":
			name, err = v.scalar()
		case "value":
			content = v
		}
		return err
	})
	which, wanted := attributeKeys[name]
	if err != nil || !wanted || content.Raw == "" {
		return err
	}
	return content.members(func(key string, v value) (err error) {
		switch key {
		case "stringValue", "intValue", "doubleValue":
			a[which], err = v.scalar()
		}
		return err
	})
}

// id decodes hex. For other text it returns an id of the wrong length, so that only
// that span is rejected, and not the whole request.
func (v value) id() ([]byte, error) {
	text, err := v.scalar()
	id, notHex := hex.DecodeString(text)
	if notHex != nil {
		id = []byte{0}
	}
	return id, err
}

func (v value) unsigned() (uint64, error) {
	text, err := v.scalar()
	if err != nil {
		return 0, err
	}
	if n, err := strconv.ParseUint(text, 10, 64); err == nil {
		return n, nil
	}
	// A language with only floating-point numbers may write an exponent.
	if n, err := strconv.ParseFloat(text, 64); err == nil && n >= 0 && n < math.MaxUint64 {
		return uint64(n), nil
	}
	return 0, fmt.Errorf("%.40q is no unsigned number", text)
}

// enum takes a name too, which OTLP forbids but protobuf's own encoders write.
func enum[E ~int32](v value, names map[string]int32) (E, error) {
	text, _ := v.scalar()
	if n, named := names[text]; named {
		return E(n), nil
	}
	n, err := v.unsigned()
	return E(min(n, math.MaxInt32)), err
}

// value is one valid JSON value. gjson visits its parts in place, so memory does not grow
// with their number. Decoders that build a tree do not bound that: for a request of 8 MiB
// of empty spans, protojson holds 794 MiB, encoding/json 602 and the Collector's pdata 581.
type value gjson.Result

// members visits those of an object's members that are not null.
func (v value) members(visit func(key string, v value) error) (err error) {
	if v.Raw[0] != '{' {
		return fmt.Errorf("%.20q is not an object", v.Raw)
	}
	gjson.Result(v).ForEach(func(key, member gjson.Result) bool {
		if member.Type != gjson.Null {
			err = visit(key.Str, value(member))
		}
		if err != nil {
			err = fmt.Errorf("%s: %w", key.Str, err)
		}
		return err == nil
	})
	return err
}

// elements visits each element of an array.
func (v value) elements(visit func(value) error) (err error) {
	if v.Raw[0] != '[' {
		return fmt.Errorf("%.20q is not an array", v.Raw)
	}
	gjson.Result(v).ForEach(func(_, element gjson.Result) bool {
		err = visit(value(element))
		return err == nil
	})
	return err
}

// member visits the value of one member of an object.
func (v value) member(name string, visit func(value) error) error {
	return v.members(func(key string, v value) error {
		if key != name {
			return nil
		}
		return visit(v)
	})
}

// list visits the elements of one member of an object.
func (v value) list(name string, visit func(value) error) error {
	return v.member(name, func(v value) error { return v.elements(visit) })
}

// scalar returns the start of a string, or a number as it is written. The result is a
// copy, so that keeping it does not keep the request.
func (v value) scalar() (string, error) {
	switch v.Type {
	case gjson.String:
		return clip(v.Str), nil
	case gjson.Number:
		return clip(v.Raw), nil
	}
	return "", fmt.Errorf("%.20q is not a string or a number", v.Raw)
}
