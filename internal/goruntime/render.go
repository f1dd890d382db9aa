package goruntime

import (
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/probe/probe/internal/process"
	"github.com/probe/probe/internal/redact"
)

// Value is an argument or a result of one call.
type Value struct {
	Name, Type string // one without a name has its position, as in "#2"
	// Value reads much like Go. An ellipsis marks where it was cut, and a part of
	// it can be <redacted> or <unavailable>.
	Value       string
	Unavailable string // the reason, instead of Value
	Redacted    bool
}

const cutMark = redact.CutMark

// Decode interprets the bytes that c's fetches left, of which failed has a bit
// for each that failed. Without errs, interfaces are only nil or non-nil.
func (c *Capture) Decode(bytes []byte, failed uint64, errs *Errors) []Value {
	d := decoder{bytes, failed, errs}
	values := make([]Value, len(c.values))
	for i, n := range c.values {
		redacted := n.redacted || i > 0 && namesSecret(values[i-1].Value) && holdsText(n)
		values[i] = Value{Name: n.name, Type: withoutImportPaths(n.typ.Name), Redacted: redacted}
		if !redacted {
			values[i].Value, values[i].Unavailable = d.render(n)
		}
	}
	return values
}

func holdsText(n *node) bool { return n.typ.Kind == reflect.String || n.typ.Kind == reflect.Slice }

var importPath = regexp.MustCompile(`[\w.~%-]+/|go\.shape\.`)

// withoutImportPaths turns "*net/http.Request" into "*http.Request".
func withoutImportPaths(name string) string { return importPath.ReplaceAllString(name, "") }

type decoder struct {
	bytes  []byte
	failed uint64
	errs   *Errors
}

// read returns a region's bytes, or why there are none.
func (d decoder) read(r region) (data []byte, unavailable string) {
	switch {
	case r.size == 0:
		return nil, overLimit
	case r.fetches&d.failed != 0 || r.at+r.size > len(d.bytes):
		return nil, unreadable
	}
	return d.bytes[r.at : r.at+r.size], ""
}

func (d decoder) render(n *node) (text, unavailable string) {
	if n.unavailable != "" {
		return "", n.unavailable
	}
	t := n.typ
	var data []byte
	if n.own.size > 0 {
		data, unavailable = d.read(n.own)
		if unavailable != "" {
			return "", unavailable
		}
	}
	switch {
	case t.Size == 0:
		return "{}", ""
	case t.Kind == reflect.Struct:
		return "{" + d.list(n.parts, uint64(len(t.Fields))) + "}", ""
	case t.Kind == reflect.Array && t.Elem.Kind == reflect.Uint8 && data != nil:
		return renderBytes(data[:min(len(data), maxNestedTextBytes)], t.Len), ""
	case t.Kind == reflect.Array:
		return "[" + d.list(n.parts, t.Len) + "]", ""
	case t.Kind <= reflect.Complex128:
		return renderNumber(t.Kind, t.Name, data), ""
	case t.Kind == reflect.String:
		return d.renderString(n, binary.LittleEndian.Uint64(data[8:]))
	}
	first := binary.LittleEndian.Uint64(data)
	switch {
	case first == 0:
		return "nil", ""
	case t.Kind == reflect.Slice:
		return d.renderSlice(n, binary.LittleEndian.Uint64(data[8:])), ""
	case t.Kind == reflect.Interface:
		return d.renderInterface(n, process.Addr(first), process.Addr(binary.LittleEndian.Uint64(data[8:]))), ""
	case len(n.parts) > 0:
		if n.parts[0].redacted {
			return "&" + redact.Mask, ""
		}
		text, unavailable = d.render(n.parts[0])
		if unavailable != "" {
			return "", unavailable
		}
		return "&" + text, ""
	case t.Kind == reflect.Pointer || t.Kind == reflect.UnsafePointer:
		return fmt.Sprintf("%#x", first), ""
	}
	return "non-nil", ""
}

// list renders the parts that were captured of a total.
func (d decoder) list(parts []*node, total uint64) string {
	var items []string
	var text string
	for _, part := range parts[:min(uint64(len(parts)), total)] {
		if part.redacted || namesSecret(text) && holdsText(part) {
			text = redact.Mask
		} else {
			text, _ = d.render(part)
			text = cmp.Or(text, "<unavailable>")
		}
		if part.name != "" {
			items = append(items, part.name+": "+text)
		} else {
			items = append(items, text)
		}
	}
	if uint64(len(items)) < total {
		items = append(items, cutMark)
	}
	return strings.Join(items, ", ")
}

func renderNumber(kind reflect.Kind, typeName string, data []byte) string {
	float := func(b []byte) float64 {
		if len(b) == 4 {
			return float64(math.Float32frombits(binary.LittleEndian.Uint32(b)))
		}
		return math.Float64frombits(binary.LittleEndian.Uint64(b))
	}
	var word [8]byte
	copy(word[:], data)
	n, bits := binary.LittleEndian.Uint64(word[:]), 8*len(data)
	switch {
	case kind == reflect.Bool:
		return strconv.FormatBool(n != 0)
	case typeName == "time.Duration":
		return time.Duration(n).String()
	case kind <= reflect.Int64:
		return strconv.FormatInt(int64(n)<<(64-bits)>>(64-bits), 10)
	case kind <= reflect.Uintptr:
		return strconv.FormatUint(n, 10)
	case kind <= reflect.Float64:
		return strconv.FormatFloat(float(data), 'g', -1, bits)
	default:
		return strconv.FormatComplex(complex(float(data[:len(data)/2]), float(data[len(data)/2:])), 'g', -1, bits)
	}
}

func (d decoder) renderString(n *node, length uint64) (text, unavailable string) {
	if length == 0 {
		return `""`, ""
	}
	data, unavailable := d.read(n.text.part(0, length))
	if unavailable != "" {
		return "", unavailable
	}
	text, mark := masked(data, length)
	if mark != "" {
		return fmt.Sprintf("%q%s (len %d)", text, mark, length), ""
	}
	return strconv.Quote(text), ""
}

func (d decoder) renderSlice(n *node, length uint64) string {
	if data, _ := d.read(n.text.part(0, length)); data != nil {
		return fmt.Sprintf("%s (len %d)", renderBytes(data, length), length)
	}
	return fmt.Sprintf("[%s] (len %d)", d.list(n.parts, length), length)
}

// renderBytes shows the first of a number of bytes, as text if they are that.
func renderBytes(data []byte, length uint64) string {
	text, mark := masked(data, length)
	isBinary := func(r rune) bool { return !unicode.IsPrint(r) && !unicode.IsSpace(r) }
	// Hex would give away a credential that lies among binary bytes.
	if text != "" && utf8.ValidString(text) && !strings.ContainsFunc(text, isBinary) || strings.Contains(text, redact.Mask) {
		return strconv.Quote(text) + mark
	}
	return "0x" + hex.EncodeToString(data) + mark
}

// wholeRunes drops a character that a cut has split.
func wholeRunes(text []byte) []byte {
	for i := len(text) - 1; i >= 0 && i > len(text)-utf8.UTFMax; i-- {
		if utf8.RuneStart(text[i]) && !utf8.FullRune(text[i:]) {
			return text[:i]
		}
	}
	return text
}

func (d decoder) renderInterface(n *node, first, data process.Addr) string {
	if d.errs == nil {
		return "non-nil"
	}
	t := d.errs.dynamicType(first, n.typ.HasItab)
	if t == nil {
		return "non-nil"
	}
	if !n.typ.IsError() {
		return t.Name + "(" + cutMark + ")"
	}
	sample := ErrorSample{Itab: first, Data: data}
	if object, _ := d.read(n.object); object != nil {
		copy(sample.Object[:], object)
		sample.Text, _ = d.read(n.text)
	}
	switch e := d.errs.Describe(sample); {
	case e.Sentinel != "":
		return e.Sentinel
	case e.Text != "":
		return e.Type + "(" + strconv.Quote(e.Text) + ")"
	default:
		return e.Type + "(" + cutMark + ")"
	}
}
