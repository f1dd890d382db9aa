// Package discovery answers questions over static and measured data: which
// function a user means, and where a service's time goes. It does no I/O.
package discovery

import (
	"slices"
	"strings"

	"github.com/probe/probe/internal/dwarf"
)

// Own is the import paths under which a service's own code lies. Package main
// is always its own.
type Own []string

// Package reports whether a package is the service's own.
func (o Own) Package(path string) bool {
	return path == "main" || slices.ContainsFunc(o, func(prefix string) bool {
		rest, ok := strings.CutPrefix(path, prefix)
		return ok && prefix != "" && (rest == "" || rest[0] == '/') && !strings.Contains(rest, "/vendor/")
	})
}

// Function reports whether a function, by its linker name, is the service's own.
func (o Own) Function(name string) bool { return o.Package(dwarf.ParseName(name).Package) }
