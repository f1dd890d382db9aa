// Package api is what probe can be asked, and what it answers: each operation with its
// request, its reply and its rules. The types are the JSON that users see, and a figure
// that was not measured is nil.
package api

import (
	"context"
	"maps"
	"reflect"
	"slices"

	"github.com/probe/probe/internal/access"
)

// Backend carries out operations. It is an engine, or the client of a daemon that has one.
type Backend interface {
	// Call takes pointers to the request and the reply of the named operation.
	Call(ctx context.Context, name string, request, reply any) error
}

// Definition is all that the engine and the daemon know of an operation.
type Definition struct {
	// Name is also the operation's route in the daemon's API.
	Name string
	// Right is what a caller needs over the service or process that a request reaches.
	Right access.Right
	// Limited counts each call against the caller's searches for the minute.
	Limited bool
	// NeedsDiscovery means that the setting colony.discovery.enabled can turn it off.
	NeedsDiscovery bool
	// New returns pointers to an empty request and an empty reply.
	New func() (request, reply any)
}

// Subject is the service and the process that a call reached. Either may be unknown.
type Subject struct {
	Service string
	PID     int
}

// Subject returns what a reply is about, for the audit log and for its next steps. A reply
// declares that by having the fields ServiceName and PID.
func (*Definition) Subject(reply any) (s Subject) {
	fields := reflect.ValueOf(reply).Elem()
	if service := fields.FieldByName("ServiceName"); service.IsValid() {
		s.Service = service.String()
	}
	if pid := fields.FieldByName("PID"); pid.IsValid() {
		s.PID = int(pid.Int())
	}
	return s
}

// Operation is a Definition that knows its types.
type Operation[Request, Reply any] struct{ *Definition }

// Empty is the request of an operation that takes none.
type Empty struct{}

// rule is an option of define. Each sets the Definition's field of its name.
type rule int

const limited, needsDiscovery rule = 1, 2

var definitions = map[string]*Definition{}

// define declares an operation.
func define[Request, Reply any](name string, right access.Right, rules ...rule) Operation[Request, Reply] {
	definitions[name] = &Definition{
		Name: name, Right: right, Limited: slices.Contains(rules, limited), NeedsDiscovery: slices.Contains(rules, needsDiscovery),
		New: func() (any, any) { return new(Request), new(Reply) },
	}
	return Operation[Request, Reply]{definitions[name]}
}

// Lookup returns the operation of a name, or nil.
func Lookup(name string) *Definition { return definitions[name] }

// Operations returns the names of all operations. SQL is not one, because it must never
// run in a server.
func Operations() []string { return slices.Sorted(maps.Keys(definitions)) }

// On carries the operation out.
func (o Operation[Request, Reply]) On(ctx context.Context, b Backend, request Request) (*Reply, error) {
	reply := new(Reply)
	if err := b.Call(ctx, o.Name, &request, reply); err != nil {
		return nil, err
	}
	return reply, nil
}

// Handler carries out one operation for a caller. It takes pointers, as Backend.Call does.
type Handler struct {
	*Definition
	Run func(ctx context.Context, permit access.Permit, request, reply any) error
}

// HandledBy returns the handler that carries the operation out with fn. A request that has
// a Check method must pass that first.
func (o Operation[Request, Reply]) HandledBy(fn func(context.Context, access.Permit, Request) (*Reply, error)) Handler {
	return Handler{o.Definition, func(ctx context.Context, permit access.Permit, request, reply any) error {
		req := *request.(*Request)
		if checked, ok := any(&req).(interface{ Check() error }); ok {
			if err := checked.Check(); err != nil {
				return err
			}
		}
		result, err := fn(ctx, permit, req)
		if err == nil {
			*reply.(*Reply) = *result
		}
		return err
	}}
}
