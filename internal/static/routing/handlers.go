package routing

import (
	"slices"
	"strings"

	"github.com/probe/probe/internal/disasm"
	"github.com/probe/probe/internal/dwarf"
)

// maxWrapping bounds the layers of middleware around a handler.
const maxWrapping = 12

// A target is where a handler sends requests: to a function, to a router, or to
// neither if that is unknown.
type target struct {
	function *dwarf.Func
	router   *router
	stripped string // from the path, on the way to router
}

func (t target) known() bool { return t.function != nil || t.router != nil }

// resolve finds the target of a func value or, if itab is known, an http.Handler.
func (m *interpreter) resolve(itab, v value, depth int) target {
	m.fuel -= lookupFuel
	if depth > maxWrapping || m.fuel <= 0 || !v.known() {
		return target{}
	}
	if v.onHeap() && v.base.call != nil && v.base.result == 1 && !itab.known() {
		itab = value{base: &v.base.call.symbols[0]}
	}
	forced := m.force(v)
	if r := m.routers[forced]; r != nil {
		return target{router: r}
	}
	if f := m.code(forced); f != nil {
		return m.resolveFunc(f, forced, depth)
	}
	if serve := m.serveHTTP(m.force(itab)); serve != nil && !strings.HasSuffix(serve.Name, "HandlerFunc.ServeHTTP") {
		if isFramework(dwarf.ParseName(serve.Name).Package) && hasPrefix(dwarf.ParseName(serve.Name).Receiver, "ServeMux", "Mux", "Engine", "Echo", "Router") {
			return target{router: m.routerAt(forced)}
		}
		return m.unwrap(m.contents(forced), serve, true, depth)
	}
	// Middleware that cannot be read still has the handler among its arguments.
	for _, result := range []value{forced, v} {
		if result.onHeap() && result.base.call != nil {
			if t := m.unwrap(result.base.call.args, nil, false, depth); t.known() {
				return t
			}
		}
	}
	return target{}
}

func (m *interpreter) resolveFunc(f *dwarf.Func, closure value, depth int) target {
	captured := func(i int64) value { return m.load(nil, closure.plus(i*word)) }
	name := dwarf.ParseName(f.Name)
	switch file, _ := m.bin.Position(f); {
	case name.Closure == "fm":
		// The value of an interface's method holds the interface.
		if itab := m.force(captured(1)); itab.base == image {
			if t, ok := m.bin.Itab(dwarf.Addr(itab.n)); ok && name.Base == "ServeHTTP" {
				return m.resolve(itab, captured(2), depth+1)
			} else if ok {
				return target{function: m.method(address(t.Type), name.Base)}
			}
		}
		if r := m.routers[m.force(captured(1))]; r != nil && name.Base == "ServeHTTP" {
			return target{router: r}
		}
		return target{function: f}
	case strings.Contains(f.Name, "StripPrefix.func") && strings.HasSuffix(file, "net/http/server.go"):
		t := m.resolve(captured(3), captured(4), depth+1)
		t.stripped = m.text(captured(1), captured(2)) + t.stripped
		return t
	}
	return m.unwrap(m.contents(closure), f, false, depth)
}

// contents returns the words that were stored in an object, in order.
func (m *interpreter) contents(v value) []value {
	if !v.onHeap() {
		return nil
	}
	var words []value
	for _, n := range slices.Sorted(slices.Values(v.base.written)) {
		words = append(words, m.heap[value{v.base, n}])
	}
	return words
}

// unwrap looks for handlers among the words that outer holds. If there is exactly one, outer
// is middleware, and the result is that handler's target. Otherwise outer is the target.
func (m *interpreter) unwrap(words []value, outer *dwarf.Func, isStruct bool, depth int) target {
	var found []target
	for i := 0; i < len(words); i++ {
		var t target
		v := words[i]
		switch {
		case i+1 < len(words) && m.serveHTTP(m.force(v)) != nil:
			i++
			t = m.resolve(v, words[i], depth+1)
		case isStruct:
			// Its func fields are as likely to be callbacks.
			t.router = m.routers[v]
		case m.isRouter(v):
			// A wrapper that was chosen by a condition has lost its itab.
			if i > 0 && !words[i-1].known() {
				t.router = m.routers[v]
			}
		default:
			t = m.wrappedFunc(v, outer, depth)
		}
		if t.known() && !slices.Contains(found, t) {
			found = append(found, t)
		}
	}
	if len(found) == 1 {
		return found[0]
	}
	return target{function: outer}
}

// wrappedFunc resolves v if it is a func with the parameters of a handler.
func (m *interpreter) wrappedFunc(v value, outer *dwarf.Func, depth int) target {
	forced := m.force(v)
	if forced.onHeap() && forced.base.allocated && m.code(forced) == nil && len(forced.base.written) == 1 {
		// A variable that is assigned to is captured by reference.
		forced = m.force(m.load(nil, forced))
	}
	f := m.code(forced)
	if f == nil {
		if forced.onHeap() && forced.base.call != nil && forced.base.call.callee == nil {
			return m.resolve(value{}, forced, depth+1)
		}
		return target{}
	}
	frame, _ := m.bin.ArgFrame(f)
	fits := frame.Parts == 3 && slices.Equal(frame.Offsets, []int{0, 2 * word}) // ResponseWriter and *Request
	if outer != nil && !fits {
		own, _ := m.bin.ArgFrame(outer)
		fits = frame.Parts > 0 && frame.Parts == own.Parts && slices.Equal(frame.Offsets, own.Offsets)
	}
	if !fits {
		return target{}
	}
	return m.resolveFunc(f, forced, depth+1)
}

// serveHTTP returns the method of an http.Handler's itab, or nil.
func (m *interpreter) serveHTTP(itab value) *dwarf.Func {
	if f := m.interfaceMethod(itab, "ServeHTTP"); f != nil {
		if t, _ := m.bin.Itab(dwarf.Addr(itab.n)); len(t.Methods) == 1 {
			return f
		}
	}
	return nil
}

// method returns the code of a type's method, or nil.
func (m *interpreter) method(descriptor value, name string) *dwarf.Func {
	if t := m.typeAt(descriptor); t != nil {
		for _, method := range t.Methods() {
			if method.Name == name {
				return m.funcAt(address(method.Code))
			}
		}
	}
	return nil
}

// behindWrappers names the method behind the compiler's wrappers, which are for method
// values, pointer receivers and embedding. It is empty if the wrapper calls
// through an interface.
func (m *interpreter) behindWrappers(f *dwarf.Func) string {
	base := dwarf.ParseName(f.Name).Base
	for range maxWrapping {
		if f.Flags&dwarf.FuncWrapper == 0 {
			return f.Name
		}
		for _, call := range m.bin.InlinedCalls(f) {
			if !call.Wrapper && dwarf.ParseName(call.Function).Base == base {
				return call.Function
			}
		}
		body, _ := m.decode(f)
		i := slices.IndexFunc(body.Insts, func(in disasm.Inst) bool {
			callee := m.funcAt(address(in.Target))
			return callee != nil && callee != f && dwarf.ParseName(callee.Name).Base == base
		})
		if i < 0 {
			break
		}
		f = m.bin.FuncAt(body.Insts[i].Target)
	}
	return ""
}
