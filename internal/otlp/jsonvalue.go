package otlp

import (
	"bytes"
	"encoding/json"
	"fmt"
)

// value is the text of one valid JSON value, without space around it. Its parts are
// visited in place: encoding/json would build every element of an array at once.
type value []byte

// members visits those of an object's members that are not null.
func (v value) members(visit func(key []byte, v value) error) error {
	var key value
	return v.parts('{', "an object", func(part value) error {
		if key == nil {
			key = part
			return nil
		}
		name := key.unquote()
		if key = nil; part[0] == 'n' {
			return nil
		}
		if err := visit(name, part); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		return nil
	})
}

func (v value) elements(visit func(value) error) error { return v.parts('[', "an array", visit) }

// list visits the elements of one member of an object.
func (v value) list(name string, visit func(value) error) error {
	return v.members(func(key []byte, v value) error {
		if string(key) != name {
			return nil
		}
		return v.elements(visit)
	})
}

// parts visits what stands between the commas and colons of an array or object.
func (v value) parts(opening byte, what string, visit func(value) error) error {
	if v[0] != opening {
		return fmt.Errorf("%.20q is not %s", []byte(v), what)
	}
	depth, from := 0, 1
	for i := 1; i < len(v); i++ {
		switch v[i] {
		case '"':
			for i++; v[i] != '"'; i++ {
				if v[i] == '\\' {
					i++
				}
			}
		case '{', '[':
			depth++
		case '}', ']', ',', ':':
			if depth > 0 {
				if v[i] == '}' || v[i] == ']' {
					depth--
				}
				continue
			}
			if part := bytes.TrimSpace(v[from:i]); len(part) > 0 {
				if err := visit(part); err != nil {
					return err
				}
			}
			from = i + 1
		}
	}
	return nil
}

// scalar returns the start of a string, or a number as it is written.
func (v value) scalar() (string, error) {
	switch {
	case v[0] == '"':
		return clip(v.unquote()), nil
	case v[0] == '-' || v[0] >= '0' && v[0] <= '9':
		return clip(v), nil
	}
	return "", fmt.Errorf("%.20q is not a string or a number", []byte(v))
}

func (v value) unquote() []byte {
	if bytes.IndexByte(v, '\\') < 0 {
		return v[1 : len(v)-1]
	}
	var text string
	_ = json.Unmarshal(v, &text) // it is valid
	return []byte(text)
}
