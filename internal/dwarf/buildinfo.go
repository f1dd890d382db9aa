package dwarf

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"
)

// GoInfo is what a Go program records of its build. Other build systems and
// packaging tools drop that record, so any field can be empty.
type GoInfo struct {
	Version     string // such as "go1.26.1"
	Module      string // the main module's path
	MainPackage string // the import path of package main
	Settings    map[string]string
	Deps        []*debug.Module
	HasPclntab  bool // the runtime's function table was found and understood
}

// The minor releases of Go 1 that are wholly supported, and tested.
const (
	OldestGo = 18
	NewestGo = 27
)

// Minor returns N for a Version such as "go1.N.3" or "devel go1.N-abcdef", or 0.
func (g *GoInfo) Minor() int {
	var minor uint16
	if _, err := fmt.Sscanf(strings.TrimPrefix(g.Version, "devel "), "go1.%d", &minor); err != nil {
		return 0
	}
	return int(minor)
}

const (
	buildInfoMagic      = "\xff Go buildinf:"
	buildInfoHeaderSize = 32
	buildInfoInline     = 2  // a flag, since Go 1.18: the strings follow the header
	buildInfoSentinel   = 16 // bytes of a marker at each end of the list of modules
	maxVersion          = 256
	maxBuildInfo        = 4 << 20
)

// readBuildInfo decodes the record that package debug/buildinfo describes. That
// package looks for it in one place, from which patchelf can move it.
func (b *Binary) readBuildInfo() *GoInfo {
	info := &GoInfo{}
	record := b.findBuildInfo()
	if len(record) < buildInfoHeaderSize {
		return info
	}
	var version, modules []byte
	if record[len(buildInfoMagic)+1]&buildInfoInline != 0 {
		var rest []byte
		version, rest = cutLengthPrefixed(record[buildInfoHeaderSize:], maxVersion)
		modules, _ = cutLengthPrefixed(rest, maxBuildInfo)
	} else {
		// From Go 1.13 to 1.17, the header ends with the addresses of two strings.
		_, version, _ = b.sliceAt(Addr(le.Uint64(record[buildInfoHeaderSize-16:])), 1, maxVersion)
		_, modules, _ = b.sliceAt(Addr(le.Uint64(record[buildInfoHeaderSize-8:])), 1, maxBuildInfo)
	}
	info.Version = string(version)
	if info.Minor() > NewestGo {
		b.warnf("it was built with Go 1.%d, and this probe knows releases up to 1.%d, so it uses only what the program's own tables confirm", info.Minor(), NewestGo)
	}
	if len(modules) <= 2*buildInfoSentinel {
		return info
	}
	parsed, err := debug.ParseBuildInfo(string(modules[buildInfoSentinel : len(modules)-buildInfoSentinel]))
	if err != nil {
		b.warnf("the build information is damaged, so the main module is unknown")
		return info
	}
	info.Module, info.MainPackage, info.Deps = parsed.Main.Path, parsed.Path, parsed.Deps
	info.Settings = make(map[string]string, len(parsed.Settings))
	for _, s := range parsed.Settings {
		info.Settings[s.Key] = s.Value
	}
	return info
}

func (b *Binary) findBuildInfo() []byte {
	if s := b.elf.section(".go.buildinfo"); s != nil && bytes.HasPrefix(s.data, []byte(buildInfoMagic)) {
		return s.data
	}
	for _, s := range slices.Backward(b.elf.segments) {
		if s.flags&elf.PF_W == 0 {
			continue
		}
		if i := bytes.Index(s.data, []byte(buildInfoMagic)); i >= 0 {
			return s.data[i:]
		}
	}
	return nil
}

// cutLengthPrefixed splits off a string that follows its length, a varint. Both
// results are nil if it is cut short or is longer than limit.
func cutLengthPrefixed(data []byte, limit uint64) (text, rest []byte) {
	size, n := binary.Uvarint(data)
	if n <= 0 || size > limit || size > uint64(len(data)-n) {
		return nil, nil
	}
	return data[n : n+int(size)], data[n+int(size):]
}
