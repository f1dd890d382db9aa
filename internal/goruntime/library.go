package goruntime

import (
	"errors"

	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/process"
)

// ReadLibraryLayout is ReadLayout for a runtime that a process has loaded as a
// library, built with -buildmode=c-shared. The result holds for that process alone.
func ReadLibraryLayout(image *process.Image, library *process.Module) (*Layout, error) {
	l := &Layout{}
	// A library's thread-local storage lies wherever the dynamic loader had room. The
	// loader writes the offset into the global offset table, and the code reads it there.
	findTLS := func(bin *dwarf.Binary) error {
		entry := tlsEntry(bin)
		if entry == 0 {
			return errors.New("it does not take the thread-local slot of g from its global offset table")
		}
		slot, err := image.Process.ReadWord(library.Loaded(entry))
		l.TLS = int32(slot)
		if err == nil && (slot == 0 || int64(l.TLS) != int64(slot)) {
			return errors.New("the loader has not given g a thread-local slot")
		}
		return err
	}
	if err := library.Guard(func() error { return l.read(library.Binary, findTLS) }); err != nil {
		return nil, err
	}
	// NewGs adds the executable's bias.
	l.AllGs = image.Linked(library.Loaded(l.AllGs))
	return l, nil
}
