package bpf

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"strings"
)

// BTFPath is where the kernel describes its own types.
const BTFPath = "/sys/kernel/btf/vmlinux"

func readKernelTypes() (*btfTypes, error) {
	raw, err := os.ReadFile(BTFPath)
	if errors.Is(err, os.ErrNotExist) {
		return nil, fmt.Errorf("probe needs a kernel built with CONFIG_DEBUG_INFO_BTF: %w", err)
	} else if err != nil {
		return nil, Explain("reading "+BTFPath, err)
	}
	types, err := scanBTF(raw)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", BTFPath, err)
	}
	return types, nil
}

// btfTypes is the type section of BTF, as Documentation/bpf/btf.rst describes it.
type btfTypes struct {
	names      []byte
	records    [][]byte // by type ID, from 1
	structures []int    // the IDs of named structs
}

const (
	btfStruct, btfUnion = 4, 5
	btfHead, btfMember  = 12, 12 // bytes in a record's head, and for each member
)

// btfTail gives the bytes that follow a record's head, by its kind: a fixed
// number, and a number for each of its items.
var btfTail = [...][2]int{
	1: {4, 0}, 3: {12, 0}, btfStruct: {0, btfMember}, btfUnion: {0, btfMember}, 6: {0, 8},
	13: {0, 8}, 14: {4, 0}, 15: {0, 12}, 17: {4, 0}, 19: {0, 12},
}

func word(b []byte, at int) int { return int(binary.NativeEndian.Uint32(b[at:])) }

func kindOf(record []byte) int { return word(record, 4) >> 24 & 0x1f }

func scanBTF(raw []byte) (*btfTypes, error) {
	const magic, headerBytes = 0xeb9f, 24
	if len(raw) < headerBytes || binary.NativeEndian.Uint16(raw) != magic {
		return nil, errors.New("not BTF")
	}
	section := func(at int) []byte {
		start := word(raw, 4) + word(raw, at)
		return raw[min(start, len(raw)):min(start+word(raw, at+4), len(raw))]
	}
	rest := section(8)
	t := &btfTypes{names: section(16), records: make([][]byte, 1, 1+len(rest)/24)}
	for len(rest) >= btfHead {
		kind := kindOf(rest)
		if kind >= len(btfTail) {
			return nil, fmt.Errorf("type %d is of kind %d, which is newer than this probe", len(t.records), kind)
		}
		size := btfHead + btfTail[kind][0] + btfTail[kind][1]*(word(rest, 4)&0xffffff)
		if size > len(rest) {
			return nil, fmt.Errorf("type %d is truncated", len(t.records))
		}
		if kind == btfStruct && word(rest, 0) != 0 {
			t.structures = append(t.structures, len(t.records))
		}
		t.records, rest = append(t.records, rest[:size]), rest[size:]
	}
	return t, nil
}

// named reports whether a record or member has the given name.
func (t *btfTypes) named(record []byte, name string) bool {
	rest, ok := bytes.CutPrefix(t.names[min(word(record, 0), len(t.names)):], []byte(name))
	return ok && len(rest) > 0 && rest[0] == 0
}

// findStruct returns the ID of the struct with a name, or 0.
func (t *btfTypes) findStruct(name string) int {
	for _, id := range t.structures {
		if t.named(t.records[id], name) {
			return id
		}
	}
	return 0
}

// offset follows a dotted path from a struct's name to one of its fields.
func (t *btfTypes) offset(path string) (uint32, bool) {
	names := strings.Split(path, ".")
	bits, ok := t.bitOffset(t.findStruct(names[0]), names[1:], map[[2]int]bool{})
	return uint32(bits / 8), ok
}

// size returns the bytes in a struct, or 0 if there is none of that name.
func (t *btfTypes) size(name string) uint32 {
	if id := t.findStruct(name); id != 0 {
		return uint32(word(t.records[id], 8))
	}
	return 0
}

// bitOffset tries a type once for each part of the path, so that damaged types
// which contain each other end the search.
func (t *btfTypes) bitOffset(id int, path []string, tried map[[2]int]bool) (int, bool) {
	if len(path) == 0 {
		return 0, true
	}
	attempt := [2]int{id, len(path)}
	if id < 1 || id >= len(t.records) || tried[attempt] || kindOf(t.records[id]) != btfStruct && kindOf(t.records[id]) != btfUnion {
		return 0, false
	}
	tried[attempt] = true
	for member := t.records[id][btfHead:]; len(member) > 0; member = member[btfMember:] {
		rest := path // an unnamed member's fields count as its parent's
		if t.named(member, path[0]) {
			rest = path[1:]
		} else if word(member, 0) != 0 {
			continue
		}
		if bits, ok := t.bitOffset(word(member, 4), rest, tried); ok {
			return word(member, 8)&0xffffff + bits, true
		}
	}
	return 0, false
}
