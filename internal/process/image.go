package process

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"

	"github.com/probe/probe/internal/dwarf"
)

// Image is a process's executable, and where it was loaded. It also opens the
// rest of the process's code on demand. It is safe for concurrent use, up to Close.
type Image struct {
	*dwarf.Binary
	Process *Process
	bias

	executable *Module
	modules    moduleList
	libraries  libraries
}

// Image reads the executable that the process runs.
func (p *Process) Image() (*Image, error) {
	f, err := p.Executable()
	if err != nil {
		return nil, err
	}
	root := p.openRoot()
	options := dwarf.Options{Roots: []dwarf.Root{root.open, openOnHost}, Budget: dwarf.NewBudget(dwarf.DefaultBudget)}
	bin, err := dwarf.New(f, root.ownPath(p.Path), options)
	if err != nil {
		root.close()
		return nil, err
	}
	// The kernel tells a program where its entry point was loaded, and the ELF
	// header says where it was linked. The difference is the bias, whatever a
	// linker or packaging tool did to the segments.
	loaded, err := p.loadedEntry()
	if err != nil {
		bin.Close()
		root.close()
		return nil, err
	}
	im := &Image{
		Binary: bin, Process: p, bias: bias(loaded) - bias(bin.EntryPoint),
		libraries: libraries{process: p, root: root, options: options, files: map[fileID]*dwarf.Binary{}},
	}
	// Its own headers place the executable, even if it has copied its code to huge pages.
	code, offset := bin.CodePages(uint64(os.Getpagesize()))
	mapping := Mapping{Start: im.Loaded(code.Start), End: im.Loaded(code.End), Offset: offset, Path: p.Path}
	im.executable = &Module{Binary: bin, Mapping: mapping, Path: p.Path, Executable: true, bias: im.bias}
	im.readModules()
	for _, m := range im.modules.mapped {
		if m.Path == VDSO { // it has no file to read once the process has ended
			im.opened(m)
		}
	}
	return im, nil
}

// Close closes the executable and every module.
func (im *Image) Close() (err error) {
	im.modules.mu.Lock()
	im.modules.frozen = true
	im.modules.mu.Unlock()

	l := &im.libraries
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, bin := range l.files {
		err = errors.Join(err, bin.Close())
	}
	l.files = nil
	l.root.close()
	return errors.Join(err, im.Binary.Close())
}

// Release is Binary.Release for the executable and every module.
func (im *Image) Release() {
	im.Binary.Release()
	im.libraries.mu.Lock()
	defer im.libraries.mu.Unlock()
	for _, bin := range im.libraries.files {
		bin.Release()
	}
}

func (p *Process) loadedEntry() (uint64, error) {
	const atEntry = 9
	auxv, err := os.ReadFile(p.file("auxv"))
	if err != nil {
		return 0, describe(p.PID, err)
	}
	for ; len(auxv) >= 16; auxv = auxv[16:] {
		if binary.LittleEndian.Uint64(auxv) == atEntry {
			return binary.LittleEndian.Uint64(auxv[8:]), nil
		}
	}
	return 0, fmt.Errorf("pid %d has no entry point: %w", p.PID, ErrGone)
}
