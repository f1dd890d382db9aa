package goruntime

import (
	"cmp"
	"encoding/binary"
	"go/token"
	"maps"
	"slices"
	"strings"

	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/process"
)

const (
	maxSentinels = 4096
	maxScanBytes = 64 << 20 // of data, and again of bss
)

// errorValue is what == compares of an error that is a pointer. The data word is
// not enough, as all values of no size share one address.
type errorValue struct {
	descriptor dwarf.Addr
	data       process.Addr
}

// standardSentinels names the standard library's sentinels by their text.
var standardSentinels = map[string]string{
	"EOF":                           "io.EOF",
	"unexpected EOF":                "io.ErrUnexpectedEOF",
	"short write":                   "io.ErrShortWrite",
	"short buffer":                  "io.ErrShortBuffer",
	"io: read/write on closed pipe": "io.ErrClosedPipe",
	"context canceled":              "context.Canceled",
	"file does not exist":           "fs.ErrNotExist",
	"file already exists":           "fs.ErrExist",
	"file already closed":           "fs.ErrClosed",
	"bufio: buffer full":            "bufio.ErrBufferFull",
	"http: Server closed":           "http.ErrServerClosed",
	"http: Handler timeout":         "http.ErrHandlerTimeout",
	"sql: no rows in result set":    "sql.ErrNoRows",
	"driver: bad connection":        "driver.ErrBadConn",
}

// Sentinels returns, in order, the data words of the non-nil errors that are in
// package-level variables when it or Describe is first called: at most 4096.
func (e *Errors) Sentinels() []process.Addr {
	var words []process.Addr
	for value := range e.findSentinels() {
		words = append(words, value.data)
	}
	slices.Sort(words)
	return slices.Compact(words)
}

func (e *Errors) findSentinels() map[errorValue]string {
	if e.sentinels != nil {
		return e.sentinels
	}
	variables := map[dwarf.Addr]errorValue{}
	e.scan(e.image.Layout().Data, variables)
	e.scan(e.image.Layout().BSS, variables)
	symbols := e.image.VariableNames(16, func(a dwarf.Addr) bool { return variables[a] != errorValue{} })

	names := map[errorValue][]string{}
	for at, value := range variables {
		// With symbols, only named variables count, and not errors in tables or structs.
		if name, ok := symbols[at]; ok && !strings.Contains(name, "..") {
			names[value] = append(names[value], name)
		} else if len(symbols) == 0 {
			names[value] = nil
		}
	}
	e.sentinels = map[errorValue]string{}
	byStandardName := map[string][]errorValue{}
	for value, aliases := range names {
		standard := standardSentinels[e.messageOf(value)]
		e.sentinels[value] = bestName(aliases, standard)
		if len(aliases) == 0 && standard != "" {
			byStandardName[standard] = append(byStandardName[standard], value)
		}
	}
	// Text identifies a sentinel only if no other has the same.
	maps.DeleteFunc(byStandardName, func(_ string, values []errorValue) bool { return len(values) > 1 })
	for name, values := range byStandardName {
		e.sentinels[values[0]] = name
	}
	return e.sentinels
}

// bestName chooses among the variables that hold one value.
func bestName(aliases []string, standard string) string {
	if len(aliases) == 0 {
		return ""
	}
	rank := func(name string) int {
		switch {
		case withoutImportPaths(name) == standard:
			return 0
		case !token.IsExported(name[strings.LastIndexByte(name, '.')+1:]):
			return 3
		case strings.Contains(name, "internal/"):
			return 2
		}
		return 1
	}
	return withoutImportPaths(slices.MinFunc(aliases, func(a, b string) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(len(a), len(b)), cmp.Compare(a, b))
	}))
}

// scan adds the pairs of words in a range that start with an itab of error.
func (e *Errors) scan(r dwarf.Range, variables map[dwarf.Addr]errorValue) {
	const chunkSize = 256 << 10
	chunk := make([]byte, chunkSize+8) // a pair can straddle two chunks
	for at := r.Start; at < min(r.End, r.Start+maxScanBytes); at += chunkSize {
		words := chunk[:min(dwarf.Addr(len(chunk)), r.End-at)]
		live := e.image.Process.Read(e.image.Loaded(at), words) == nil
		word := func(i int) process.Addr {
			if live {
				return process.Addr(binary.LittleEndian.Uint64(words[i:]))
			}
			initial, _ := e.image.Pointer(at + dwarf.Addr(i))
			return e.image.Loaded(initial)
		}
		for i := 0; i+16 <= len(words) && len(variables) < maxSentinels; i += 8 {
			if itab := word(i); isErrorItab(e.image.Binary, e.image.Linked(itab)) {
				if t := e.dynamicType(itab, true); t != nil {
					variables[at+dwarf.Addr(i)] = errorValue{t.Addr, word(i + 8)}
				}
			}
		}
	}
}

// messageOf returns the text of a value that errors.New made of a constant, or "".
func (e *Errors) messageOf(value errorValue) string {
	if t, err := e.image.Type(value.descriptor); err != nil || t.Name != "*errors.errorString" {
		return ""
	}
	object := e.image.Linked(value.data)
	text, static := e.image.Pointer(object)
	length, _ := e.image.Pointer(object + 8)
	if !static {
		var header [16]byte
		if e.image.Process.Read(value.data, header[:]) != nil {
			return ""
		}
		text = e.image.Linked(process.Addr(binary.LittleEndian.Uint64(header[:])))
		length = dwarf.Addr(binary.LittleEndian.Uint64(header[8:]))
	}
	return string(e.image.Bytes(text, int(min(length, maxTextBytes))))
}
