package otlp

import (
	"fmt"

	"github.com/tidwall/gjson"
)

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

// list visits the elements of one member of an object.
func (v value) list(name string, visit func(value) error) error {
	return v.members(func(key string, v value) error {
		if key != name {
			return nil
		}
		return v.elements(visit)
	})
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
