package goruntime

import (
	"errors"

	"github.com/probe/probe/internal/disasm"
	"github.com/probe/probe/internal/dwarf"
)

// TypeOfG returns the descriptor of runtime.g. It relies on runtime.malg loading
// that descriptor in order to allocate one.
func TypeOfG(bin *dwarf.Binary) (*dwarf.Type, error) {
	malg, err := decode(bin, "runtime.malg")
	if err != nil {
		return nil, err
	}
	for _, in := range malg.Insts {
		if in.Op != disasm.Lea || in.Ref == 0 {
			continue
		}
		if g, err := bin.Type(in.Ref); err == nil && g.Name == "runtime.g" {
			return g, nil
		}
	}
	return nil, errors.New("runtime.malg does not allocate a runtime.g")
}
