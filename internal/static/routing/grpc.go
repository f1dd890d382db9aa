package routing

import (
	"reflect"
	"strings"

	"github.com/probe/probe/internal/dwarf"
)

// Positions in a grpc.ServiceDesc, and in its MethodDesc and StreamDesc.
const (
	serviceHandlerType = 16
	serviceMethods     = 32
	serviceStreams     = 56
	descHandler        = 16
	methodDescSize     = 24
	streamDescSize     = 32
)

func applyGRPC(c *call) bool {
	if c.name.Base != "RegisterService" {
		return false
	}
	c.registerService()
	c.returns()
	return true
}

// registerService records the call if its arguments are those of RegisterService,
// which is often reached through an interface.
func (c *call) registerService() {
	desc := c.args[1]
	if desc.base != image || !c.bin.Layout().Data.Contains(dwarf.Addr(desc.n)) {
		return
	}
	if t := c.typeAt(c.initialValue(dwarf.Addr(desc.n + serviceHandlerType))); t != nil && t.Kind == reflect.Pointer {
		c.registrations = append(c.registrations, registration{root: c.root, service: desc, itab: c.args[2], handler: c.args[3]})
	}
}

// serviceRoutes returns a route for each method that the registered type implements.
func (m *interpreter) serviceRoutes(r registration) []Route {
	// Generated code never changes a description.
	field := func(at value, offset int64) value { return m.initialValue(dwarf.Addr(at.n + offset)) }
	name := func(at value) string { return m.text(field(at, 0), field(at, word)) }
	implementation := m.typeAt(m.force(r.itab))
	if implementation == nil {
		return nil
	}
	// A .proto file may say get_user for the method GetUser.
	fold := func(name string) string { return strings.ToLower(strings.ReplaceAll(name, "_", "")) }
	methods := map[string]dwarf.Addr{}
	for _, method := range implementation.Methods() {
		if method.Name[0] >= 'A' && method.Name[0] <= 'Z' {
			methods[fold(method.Name)] = method.Code
		}
	}
	var routes []Route
	for offset, size := range map[int64]int64{serviceMethods: methodDescSize, serviceStreams: streamDescSize} {
		list, count := field(r.service, offset), field(r.service, offset+word)
		for i := int64(0); count.base == integers && i < min(count.n, maxSlice) && m.fuel > 0; i++ {
			m.fuel -= lookupFuel
			desc := list.plus(i * size)
			pattern := "/" + name(r.service) + "/" + name(desc)
			stub, f := m.code(field(desc, descHandler)), m.funcAt(address(methods[fold(name(desc))]))
			if stub == nil || f == nil || strings.Contains(pattern, Unknown) {
				continue
			}
			handler := m.promoted(f, r.handler, 0)
			if parts := dwarf.ParseName(handler); parts.Receiver != "" && !strings.HasPrefix(parts.Receiver, "Unimplemented") {
				routes = append(routes, Route{Method: "gRPC", Pattern: pattern, Framework: grpc.name, Handler: handler, Stub: stub.Name})
			}
		}
	}
	return routes
}

// promoted is like behindWrappers, but also has the receiver. If the method comes from an
// embedded interface, it looks for the one field of the receiver that has such a method.
func (m *interpreter) promoted(f *dwarf.Func, receiver value, depth int) string {
	if name := m.behindWrappers(f); name != "" || depth == maxWrapping {
		return name
	}
	var found []string
	words := m.contents(m.force(receiver))
	for i := 0; i+1 < len(words) && m.fuel > 0; i++ {
		m.fuel -= lookupFuel
		if inner := m.interfaceMethod(m.force(words[i]), dwarf.ParseName(f.Name).Base); inner != nil {
			found = append(found, m.promoted(inner, words[i+1], depth+1))
		}
	}
	if len(found) != 1 {
		return ""
	}
	return found[0]
}

// interfaceMethod returns the code of one of an itab's methods, or nil.
func (m *interpreter) interfaceMethod(itab value, name string) *dwarf.Func {
	if itab.base != image {
		return nil
	}
	t, ok := m.bin.Itab(dwarf.Addr(itab.n))
	for i := 0; ok && i < len(t.Methods); i++ {
		if f := m.funcAt(address(t.Methods[i])); f != nil && strings.HasSuffix(f.Name, "."+name) {
			return f
		}
	}
	return nil
}
