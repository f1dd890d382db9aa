// Package export writes a profile in formats that people and other tools read.
package export

import (
	"fmt"
	"io"
	"math"
	"path/filepath"
	"strings"

	"github.com/probe/probe/internal/callgraph"
)

// Format names a file format.
type Format string

// The formats. Write makes those that show a profile, and WriteGraph those that show a
// call graph. The store makes Parquet.
const (
	SVG        Format = "svg"  // an interactive flame graph in one file
	HTML       Format = "html" // the web page's flame graph in one file
	Pprof      Format = "pprof"
	Folded     Format = "folded" // one stack a line, with its time in microseconds
	Speedscope Format = "speedscope"
	Dot        Format = "dot"
	JSON       Format = "json"
	Parquet    Format = "parquet"
)

// FormatNames lists the formats, for a message.
const FormatNames = "svg, html, pprof, folded, speedscope, dot, json or parquet"

// ParseFormat returns the format of the given name.
func ParseFormat(name string) (Format, error) {
	switch format := Format(strings.ToLower(name)); format {
	case SVG, HTML, Pprof, Folded, Speedscope, Dot, JSON, Parquet:
		return format, nil
	}
	return "", unknownFormat(name)
}

func unknownFormat(name string) error {
	return fmt.Errorf("unknown format %q: use %s", name, FormatNames)
}

// IsFlameGraph reports whether a format is a picture of stacks.
func (f Format) IsFlameGraph() bool { return f == SVG || f == HTML }

// OfProfile reports whether Write makes a format.
func (f Format) OfProfile() bool { return f != Dot && f != JSON && f != Parquet }

// FormatFor returns the format that a file's extension stands for.
func FormatFor(path string) (Format, bool) {
	path = strings.ToLower(path)
	switch extension := filepath.Ext(path); extension {
	case ".prof", ".pb", ".pgo":
		return Pprof, true
	case ".gz":
		if format, _ := FormatFor(strings.TrimSuffix(path, ".gz")); format == Pprof {
			return Pprof, true
		}
		return "", false
	case ".collapsed":
		return Folded, true
	case ".gv":
		return Dot, true
	default:
		if strings.HasSuffix(path, ".speedscope.json") {
			return Speedscope, true
		}
		format, err := ParseFormat(strings.TrimPrefix(extension, "."))
		return format, err == nil
	}
}

// Options say what to write.
type Options struct {
	Format Format
	Kind   callgraph.Kind // samples of the other kind are left out

	// Title and Subtitle head a flame graph, and are comments in a pprof file.
	Title, Subtitle string
	// Executable lets pprof find the binary, to disassemble it.
	Executable string
	// Baseline, if not nil, makes a flame graph differential. It is on the same scale
	// as the profile.
	Baseline *callgraph.Profile
	// Earlier means that the profile came before its Baseline. Colours still show the
	// change from the earlier to the later.
	Earlier bool
	// Own, if not nil, says which frames are the service's own code, for HTML to set apart.
	Own func(callgraph.Frame) bool
}

var writers = map[Format]func(io.Writer, *callgraph.Profile, Options) error{
	SVG: writeSVG, HTML: writeHTML, Pprof: writePprof, Folded: writeFolded, Speedscope: writeSpeedscope,
}

// Write writes the samples of p that are of opts.Kind. If there are none, it
// writes nothing and returns an error.
func Write(w io.Writer, p *callgraph.Profile, opts Options) error {
	write := writers[opts.Format]
	if write == nil {
		return unknownFormat(string(opts.Format))
	}
	if err := p.Check(); err != nil {
		return fmt.Errorf("cannot export a damaged profile: %w", err)
	}
	p = p.Filter(func(s *callgraph.Sample) bool { return s.Kind == opts.Kind && s.Nanos.Total() > 0 })
	if len(p.Samples) == 0 {
		return fmt.Errorf("no %s samples to export: measure for longer, or while the service is busy", opts.Kind)
	}
	if overflows(p.Samples) {
		return fmt.Errorf("the %s samples add up to more than 292 years: export a shorter period", opts.Kind)
	}
	if err := write(w, p, opts); err != nil {
		return fmt.Errorf("writing %s: %w", opts.Format, err)
	}
	return nil
}

// overflows reports whether the samples' time is too long for an int64. Wall
// time adds up over goroutines, so 100,000 of them get there in two days.
func overflows(samples []callgraph.Sample) bool {
	room := int64(math.MaxInt64)
	for i := range samples {
		room -= samples[i].Nanos.Total()
		if room < 0 {
			return true
		}
	}
	return false
}
