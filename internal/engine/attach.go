package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/probe/probe/internal/sampler"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/uprobe"
)

// AttachRequest asks to measure a live process.
type AttachRequest struct {
	Target   string // a pid or a process's name
	Service  string // defaults to the executable's name
	Duration time.Duration
	Source   Source
	// Functions are timed. If there are none, probe picks some unless NoUprobes.
	Functions []string
	NoUprobes bool
	// Hz is the CPU sampler's rate, and twice the wall sampler's. Zero is the default.
	Hz int
	// File, if set, gets the profile in the format that its extension says.
	File     string
	Observer Observer
}

// Attach indexes, samples and times a process, stores all that, and reports
// where its time goes. The end of ctx or of the process ends it early, which is
// no error.
func (e *Engine) Attach(ctx context.Context, req AttachRequest) (*AttachReply, error) {
	return e.attach(ctx, req, func() {})
}

// attach calls ready as soon as the instruments run.
func (e *Engine) attach(ctx context.Context, req AttachRequest, ready func()) (*AttachReply, error) {
	output := ExportRequest{File: req.File}
	if err := req.check(); err != nil {
		return nil, err
	}
	if req.File != "" {
		if err := errors.Join(output.check(), e.user.Do(func() error { return e.checkOutput(req.File) })); err != nil {
			return nil, err
		}
	}
	reply := &AttachReply{}
	m, err := e.newMeasurement("attach", req.Target, req.Source, req.Duration, req.Observer, &reply.Notes)
	if err != nil {
		return nil, err
	}
	defer m.close()
	if err := m.indexer.checkGivenSource(); err != nil {
		return nil, err
	}

	var warmedUp func()
	switch {
	case len(req.Functions) > 0:
		if err := m.startTiming(ctx, req.Functions, uprobe.Options{}); err != nil {
			return nil, err
		}
	case m.target.layout == nil:
		reply.warn("%v, so there are CPU figures alone, without callers", m.target.noLayout)
	case !req.NoUprobes && (req.Duration == 0 || req.Duration > warmUp+time.Second/2):
		warmedUp = m.timeBusiest
	}
	cpuHz := cmp.Or(req.Hz, sampler.DefaultCPUHz)
	if err := m.startSampling(cpuHz, max(cpuHz/2, 1)); err != nil {
		return nil, err
	}
	ready()
	if err := m.begin(ctx, req.Service); err != nil {
		return nil, err
	}
	m.run(ctx, m.sampler.Done(), warmedUp)
	if err := m.finish(ctx); err != nil {
		return nil, err
	}
	if m.session != nil && m.record.To.Sub(m.record.From) > uprobe.MaxDuration {
		reply.warn("timing ended after %.0f s, the limit of one session", uprobe.MaxDuration.Seconds())
	}
	reply.fill(m)
	if req.File != "" {
		if err := e.writeProfile(output, &ExportReply{ServiceName: reply.ServiceName}, m.indexer.build, m.all.Profile()); err != nil {
			return reply, fmt.Errorf("the measurement is stored, and `probe export` can still write it: %w", err)
		}
		reply.File = req.File
	}
	return reply, nil
}

func (req *AttachRequest) check() error {
	switch {
	case req.Duration < 0:
		return BadRequest("the duration cannot be negative; 0 measures until interrupted")
	case req.Hz < 0 || req.Hz > sampler.MaxHz:
		return BadRequest("the rate must be from 1 to %d Hz, not %d", sampler.MaxHz, req.Hz)
	case req.File == "-":
		return BadRequest("the report takes stdout; give -o a file, or use `probe export` afterwards")
	case req.NoUprobes && len(req.Functions) > 0:
		return BadRequest("--func needs uprobes, which --no-uprobes turns off; give one")
	case len(req.Functions) > uprobe.MaxFunctions:
		return BadRequest("a session times at most %d functions, not %d", uprobe.MaxFunctions, len(req.Functions))
	}
	return errors.Join(checkServiceName(req.Service), req.Source.check())
}

// checkGivenSource refuses a mistyped directory, which indexing would find only
// behind a measurement.
func (x *indexer) checkGivenSource() error {
	if dir := x.options.SourceDir; dir != "" {
		if _, found := static.FindSource(x.bin, x.options); !found {
			return fmt.Errorf("cannot use %q as source; give --source a readable directory of the program's Go module", dir)
		}
	}
	return nil
}
