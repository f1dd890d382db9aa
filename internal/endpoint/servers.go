package endpoint

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/process"
	"github.com/probe/probe/internal/uprobe"
)

// hook is a place to probe, and what the program does there. A site numbers
// arguments by words: the receiver is 0, and an interface takes two.
type hook struct {
	uprobe.Hook
	site bpf.RequestsSite
}

func (h hook) begins() bool {
	role := bpf.RequestsRole(h.site.Role)
	return role == bpf.RequestsRoleROLE_BEGIN_HTTP || role == bpf.RequestsRoleROLE_BEGIN_GRPC
}

// servers says where to probe the servers of one program, and how to read their data.
type servers struct {
	image    *process.Image
	types    serverTypes
	hooks    []hook
	writers  map[uint64]bpf.RequestsFieldPath // by itab, to the status
	headers  bpf.RequestsMapLayout
	warnings []string

	// inlined has the functions that hold a copy of each function of the servers.
	// Profile-guided optimisation can inline any that has no defer statement.
	inlined map[string][]*dwarf.Func
}

// findServers fails only if no kind of server can be measured.
func findServers(image *process.Image) (*servers, error) {
	s := &servers{image: image, writers: map[uint64]bpf.RequestsFieldPath{}}
	if !s.hasHTTP() && !s.hasGRPC() {
		return nil, ErrNoServer
	}
	s.types, s.inlined = findTypes(image.Binary), findInlined(image.Binary)
	defer image.Release() // that read all of the read-only data
	httpErr := s.try("HTTP requests are not measured", s.addHTTP)
	if len(s.hooks) > 0 {
		_ = s.try("the gRPC codes that HTTP handlers send are not seen", s.findHeaderLayout)
		_ = s.try("the codes that end connect-go's streams are not seen", s.addConnect)
	}
	grpcErr := s.try("gRPC requests are not measured", s.addGRPC)
	if len(s.hooks) == 0 {
		return nil, errors.Join(httpErr, grpcErr)
	}
	_ = s.try("panics in requests are not seen", s.addPanics)
	return s, nil
}

// try runs a step that adds hooks. If it fails, try drops those hooks and adds a warning.
func (s *servers) try(consequence string, step func() error) error {
	before := len(s.hooks)
	err := step()
	if err != nil {
		err = fmt.Errorf("%s: %w", consequence, err)
		s.hooks, s.warnings = s.hooks[:before], append(s.warnings, err.Error())
	}
	return err
}

// findInlined looks only in the servers' packages, since no other can call what is hooked.
func findInlined(bin *dwarf.Binary) map[string][]*dwarf.Func {
	hooked := slices.Concat([]string{serveHTTP, handleStream}, writeStatus)
	for _, kind := range writerKinds {
		hooked = append(hooked, kind.end)
	}
	prefixes := []string{"net/http.", "net/http/internal/http2.", externalHTTP2 + ".", grpcPackage + "."}
	inlined, funcs := map[string][]*dwarf.Func{}, bin.Funcs()
	for i := range funcs {
		fn := &funcs[i]
		if !slices.ContainsFunc(prefixes, func(p string) bool { return strings.HasPrefix(fn.Name, p) }) {
			continue
		}
		for _, call := range bin.InlinedCalls(fn) {
			if slices.Contains(hooked, call.Function) && !slices.Contains(inlined[call.Function], fn) {
				inlined[call.Function] = append(inlined[call.Function], fn)
			}
		}
	}
	return inlined
}

func (s *servers) has(name string) bool { return len(s.image.Lookup(name)) > 0 }

// add hooks each of the named functions that the program has. It must have at least one.
func (s *servers) add(choose func(*dwarf.Binary, *dwarf.Func) (uprobe.Hook, error), role bpf.RequestsRole, site bpf.RequestsSite, names ...string) error {
	if !slices.ContainsFunc(names, s.has) {
		return fmt.Errorf("the program has no function %s", names[0])
	}
	site.Role = uint8(role)
	for _, name := range names {
		for _, fn := range s.image.Lookup(name) {
			h, err := choose(s.image.Binary, fn)
			if err != nil {
				return fmt.Errorf("cannot probe %s: %w", name, err)
			}
			s.hooks = append(s.hooks, hook{h, site})
		}
	}
	return nil
}

// addIfLinked hooks the entry of a function that a program may do without.
func (s *servers) addIfLinked(role bpf.RequestsRole, site bpf.RequestsSite, name string) error {
	if !s.has(name) {
		return nil
	}
	return s.add(uprobe.HookEntry, role, site, name)
}

// addInlined hooks the start of each copy of a function in another.
func (s *servers) addInlined(role bpf.RequestsRole, site bpf.RequestsSite, name string, in *dwarf.Func) error {
	h, err := uprobe.HookInlined(s.image.Binary, in, name)
	if err != nil {
		return fmt.Errorf("cannot probe %s where it was inlined: %w", name, err)
	}
	site.Role = uint8(role)
	s.hooks = append(s.hooks, hook{h, site})
	return nil
}
