package export

import (
	"encoding/binary"
	"io"
	"math"
	"slices"

	"github.com/google/pprof/profile"

	"github.com/probe/probe/internal/callgraph"
)

// The keys of a sample's labels, for pprof's -tagfocus and -tagleaf.
const waitLabel, endpointLabel = "wait_reason", "endpoint"

func writePprof(w io.Writer, p *callgraph.Profile, opts Options) error {
	b := pprofBuilder{
		out:       pprofHeader(p, opts),
		frames:    p.Frames,
		locations: map[string]*profile.Location{},
		mappings:  map[string]*profile.Mapping{},
		functions: map[profile.Function]*profile.Function{},
	}
	// pprof takes the first mapping for the executable.
	b.mapping(&callgraph.Frame{}).File = printable(opts.Executable)
	labels := map[[2]string]map[string][]string{}
	for i := range p.Samples {
		s := &p.Samples[i]
		sample := &profile.Sample{Location: b.stack(p.Stacks[s.Stack]), Value: []int64{s.Count, s.Nanos.Total()}}
		sample.Label = labels[[2]string{string(s.State), s.Endpoint}]
		if sample.Label == nil {
			sample.Label = map[string][]string{}
			for key, value := range map[string]string{waitLabel: waitReason(s), endpointLabel: printable(s.Endpoint)} {
				if value != "" {
					sample.Label[key] = []string{value}
				}
			}
			labels[[2]string{string(s.State), s.Endpoint}] = sample.Label
		}
		b.out.Sample = append(b.out.Sample, sample)
	}
	return b.out.Write(w)
}

// pprofHeader returns a profile that lacks only its samples.
func pprofHeader(p *callgraph.Profile, opts Options) *profile.Profile {
	kind := opts.Kind.String()
	out := &profile.Profile{
		SampleType:        []*profile.ValueType{{Type: "samples", Unit: "count"}, {Type: kind, Unit: "nanoseconds"}},
		DefaultSampleType: kind,
		PeriodType:        &profile.ValueType{Type: kind, Unit: "nanoseconds"},
		DurationNanos:     p.Measured.Nanoseconds(),
	}
	if !p.From.IsZero() {
		out.TimeNanos = p.From.UnixNano()
	}
	for _, comment := range []string{opts.Title, opts.Subtitle} {
		if comment != "" {
			out.Comments = append(out.Comments, printable(comment))
		}
	}
	return out
}

// pprofBuilder adds each location and function to a profile once.
type pprofBuilder struct {
	out       *profile.Profile
	frames    []callgraph.Frame
	locations map[string]*profile.Location // by the indexes of their frames
	functions map[profile.Function]*profile.Function
	mappings  map[string]*profile.Mapping // by module
	key       []byte
}

// stack returns a stack's locations, innermost first. A location is a real
// frame together with those inlined into it.
func (b *pprofBuilder) stack(stack []int32) []*profile.Location {
	locations := make([]*profile.Location, 0, len(stack))
	end := len(stack)
	for i, frame := range slices.Backward(stack) {
		if i == 0 || !b.frames[frame].Inlined {
			locations = append(locations, b.location(stack[i:end]))
			end = i
		}
	}
	return locations
}

func (b *pprofBuilder) location(group []int32) *profile.Location {
	b.key = b.key[:0]
	for _, frame := range group {
		b.key = binary.LittleEndian.AppendUint32(b.key, uint32(frame))
	}
	if known := b.locations[string(b.key)]; known != nil {
		return known
	}
	location := &profile.Location{ID: uint64(len(b.out.Location) + 1)}
	for _, frame := range slices.Backward(group) {
		f := &b.frames[frame]
		location.Line = append(location.Line, profile.Line{Function: b.function(f), Line: int64(f.Line)})
		if location.Address == 0 && f.Address != 0 {
			location.Address, location.Mapping = f.Address, b.mapping(f)
		}
	}
	b.locations[string(b.key)] = location
	b.out.Location = append(b.out.Location, location)
	return location
}

// mapping returns that of a frame's executable or library. Given one of the whole
// address space, pprof takes addresses to be link-time ones. The flags keep it from
// symbolizing them again.
func (b *pprofBuilder) mapping(f *callgraph.Frame) *profile.Mapping {
	m := b.mappings[f.Module]
	if m == nil {
		m = &profile.Mapping{
			ID: uint64(len(b.out.Mapping) + 1), Limit: math.MaxUint64, File: printable(f.Module),
			HasFunctions: true, HasFilenames: true, HasLineNumbers: true, HasInlineFrames: true,
		}
		b.mappings[f.Module], b.out.Mapping = m, append(b.out.Mapping, m)
	}
	if m.BuildID == "" {
		m.BuildID = printable(f.ModuleID)
	}
	return m
}

func (b *pprofBuilder) function(f *callgraph.Frame) *profile.Function {
	// With a SystemName, pprof would take some generic names for C++ and cut
	// pieces out of them.
	key := profile.Function{Name: functionName(f), Filename: printable(f.File), StartLine: int64(f.StartLine)}
	if known := b.functions[key]; known != nil {
		return known
	}
	function := key
	function.ID = uint64(len(b.out.Function) + 1)
	b.functions[key] = &function
	b.out.Function = append(b.out.Function, &function)
	return &function
}
