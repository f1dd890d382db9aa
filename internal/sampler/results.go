package sampler

import "github.com/probe/probe/internal/callgraph"

// Stats are running totals since Start.
type Stats struct {
	// Taken counts CPU samples. Lost counts those of them that did not fit in the kernel's buffer.
	Taken, Lost int64
	// LostWaits counts the off-CPU intervals of native threads that were missed, because the buffer
	// or the table of threads was full.
	LostWaits int64
	// Goroutines is the most that the target has had at one time. For a native
	// target it counts threads.
	Goroutines int
}

// Stats returns the totals so far.
func (s *Sampler) Stats() (Stats, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	taken, lost, err := s.cpu.counts()
	stats := Stats{Taken: int64(taken), Lost: int64(lost)}
	if s.goroutines != nil {
		stats.Goroutines = len(s.goroutines.table.slots)
	}
	if s.threads != nil && err == nil {
		stats.Goroutines += s.threads.peak
		stats.LostWaits, err = s.threads.lost()
	}
	return stats, err
}

// Flush returns what was sampled since the last Flush.
func (s *Sampler) Flush() (*callgraph.Profile, error) { return s.FlushLabelled(nil) }

// FlushLabelled is Flush with each sample labelled by the request that it was
// taken in. The labeller may be nil, and is asked only if Options.Labelled is set.
func (s *Sampler) FlushLabelled(label Labeller) (*callgraph.Profile, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	out := newProfileBuilder(s.symbols, s.opts.Layout)
	out.nameKernel = s.kernelFrame
	err := s.image.Guard(func() error {
		// Samples since an exec are of another program, and cannot be told apart.
		if !s.image.Process.Replaced() {
			if err := s.cpu.drain(); err != nil {
				return err
			}
		}
		if label != nil && s.opts.Labelled {
			s.aggregator.label(func(goroutine uint64, at int64) (callgraph.Label, bool) {
				return label(goroutine, s.cpuReader.epoch+at)
			})
		}
		s.aggregator.atTraps = s.cpuReader.overhead.atTraps(s.aggregator)
		s.aggregator.flush(out)
		select {
		case <-s.full:
		default:
		}
		if s.goroutines != nil {
			s.goroutines.reportWaits(out)
		}
		if s.threads != nil {
			s.threads.reportWaits(out)
		}
		return nil
	})
	out.Cover(s.flushed, s.lastPass, s.measured)
	s.flushed, s.measured = s.lastPass, 0
	return out.Profile(), err
}
