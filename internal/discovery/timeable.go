package discovery

import (
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/static"
)

// Timeable reports whether `probe trace` takes a function, as far as an index or a
// profile shows. It refuses those that have no code of their own, and those where a
// probe is unsafe.
func Timeable(f static.Function) bool {
	if f.Flags&static.Native != 0 {
		return f.Offset != 0 || f.Flags&static.Imported != 0
	}
	return f.Offset != 0 && f.Flags&static.Assembly == 0 && !dwarf.ParseName(f.Name).InRuntime()
}
