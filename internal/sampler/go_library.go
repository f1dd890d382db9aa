package sampler

import (
	"math/rand/v2"

	"github.com/probe/probe/internal/goruntime"
	"github.com/probe/probe/internal/process"
)

// A program in another language can contain a Go runtime, as a library or an archive. Both wall
// samplers then run. The goroutine sampler counts a thread's time while it works for Go, and the
// thread sampler counts the rest.

// hasNativeThreads reports whether a program's threads are its own, and not a Go runtime's.
func hasNativeThreads(image *process.Image, layout *goruntime.Layout) bool {
	// The linker keeps this entry point only in a c-archive or a library.
	return image.Go == nil || layout != nil && len(image.Lookup("_rt0_"+image.Arch+"_linux_lib")) > 0
}

// libraryLayout returns the layout of the first Go runtime among some libraries, or
// nil. Without one, the threads that run Go are sampled like any other.
func libraryLayout(image *process.Image, libraries ...*process.Module) *goruntime.Layout {
	for _, m := range libraries {
		if m == nil || m.Binary == nil || m.Go == nil {
			continue
		}
		if layout, err := goruntime.ReadLibraryLayout(image, m); err == nil {
			return layout
		}
	}
	return nil
}

// adoptLibrary starts to read the goroutines of a library that was loaded after
// sampling began. Its runtime starts threads at once, so a pass soon meets its code.
func (s *Sampler) adoptLibrary() error {
	pc := s.tasks.unwinder.GoLibrary()
	if pc == 0 || s.triedLibrary {
		return nil
	}
	s.triedLibrary = true
	s.opts.Layout = libraryLayout(s.image, s.image.ModuleAt(pc))
	if s.opts.Layout == nil {
		return nil
	}
	// What the buffer holds was taken without the layout.
	if err := s.cpu.drain(); err != nil {
		return err
	}
	if err := s.cpu.reload(s.image, s.opts); err != nil {
		return err
	}
	return s.startGoroutineSampler()
}

// startGoroutineSampler starts the wall sampler of a Go runtime.
func (s *Sampler) startGoroutineSampler() error {
	layout := s.opts.Layout
	code := newCodeIndex(s.symbols, layout)
	s.goroutines = &goroutineSampler{
		code: code, tree: newGoroutineTree(code), labelled: s.opts.Labelled, started: s.started,
		image: s.image, layout: layout, unwinder: s.tasks.unwinder, aggregator: s.aggregator, tasks: s.tasks, position: s.cpu.position,
		random: rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())), quotas: initialQuotas, nextScan: secondScanAt,
	}
	s.cpuReader.tree = s.goroutines.tree
	if hasC(s.image) {
		s.goroutines.cgo = &cgoThreads{tasks: s.tasks, layout: layout}
	}
	if s.threads != nil {
		s.threads.besideGo = true
		s.threads.forgetStacks()
	}
	return s.goroutines.addNewGoroutines()
}
