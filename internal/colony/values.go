package colony

import "bytes"

// hasMoreValues reports whether decoding some JSON could make more than most structs
// and slices. Any item of a list can: encoding/json makes a whole struct for a null,
// and even for a number, because it goes on after a value of the wrong type.
//
// The frames of a stack and the folds of a sample are the bulk of an honest request,
// and are not counted. No type on the wire has structs in such a place.
func hasMoreValues(text []byte, most int64) bool {
	const object, list, numbers = 0, 1, 2
	open := []byte{object}
	var last byte // outside strings, and not a space
	for i := 0; i < len(text) && most >= 0; i++ {
		c, inside := text[i], open[len(open)-1]
		switch c {
		case ' ', '\t', '\r', '\n':
			continue
		case '"':
			for i++; i < len(text) && text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
		case '{':
			open, most = append(open, object), most-1
		case '[':
			most--
			if inside != object || bytes.HasSuffix(text[:i], []byte(`"nanos":`)) {
				open = append(open, numbers)
			} else {
				open = append(open, list)
			}
		case '}', ']':
			open = open[:max(len(open)-1, 1)]
		case ',':
			if inside == list && last != '}' && last != ']' {
				most--
			}
		}
		last = c
	}
	return most < 0
}
