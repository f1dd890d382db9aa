package dwarf

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"runtime/debug"
	"slices"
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

const (
	buildInfoMagic      = "\xff Go buildinf:"
	buildInfoHeaderSize = 32
	buildInfoInline     = 2 // a flag, since Go 1.18: the strings follow the header
	buildInfoSentinel   = 16
	maxBuildInfo        = 4 << 20
)

// readBuildInfo decodes the record that package debug/buildinfo describes. That
// package looks for it in one place, from which patchelf can move it.
func (b *Binary) readBuildInfo() *GoInfo {
	info := &GoInfo{}
	record := b.findBuildInfo()
	if len(record) < buildInfoHeaderSize || record[len(buildInfoMagic)+1]&buildInfoInline == 0 {
		return info
	}
	version, rest := cutCounted(record[buildInfoHeaderSize:], 256)
	info.Version = string(version)
	modules, _ := cutCounted(rest, maxBuildInfo)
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

// cutCounted splits off a string that a varint length precedes. Both results are
// nil if it is cut short or is longer than limit.
func cutCounted(data []byte, limit uint64) (text, rest []byte) {
	size, n := binary.Uvarint(data)
	if n <= 0 || size > limit || size > uint64(len(data)-n) {
		return nil, nil
	}
	return data[n : n+int(size)], data[n+int(size):]
}
