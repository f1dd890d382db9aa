package source

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/probe/probe/internal/static"
)

// A request tells the child what to analyse.
type request struct {
	Dir       string // where the go command runs
	Module    string // the go.mod or go.work that Dir falls under
	Pattern   string // names the main package
	Tags      string
	Own       []string // import paths, as from Build.OwnPaths
	Linked    []string // the functions of the binary, without type arguments
	GoVersion string   // the release that built it
	FlowLimit int      // see maxFlowSource
}

// A reply is what the child has found in one stage or, summed up, in several. The
// child has read files that the target chose, so a reply is validated before use.
type reply struct {
	Unusable  string // why the user cannot read the source at all
	Problem   string // the first error in the source
	Shortfall string // what the analysis had to leave out
	Stamp     string // what Stamp gave before anything was read
	Last      bool

	Declarations []declaration
	Tests        []sourceTest
	Listing      *listing
}

// update adds the reply of a later stage.
func (r *reply) update(later *reply) {
	r.Tests = append(r.Tests, later.Tests...)
	r.Listing, r.Shortfall, r.Last = cmp.Or(later.Listing, r.Listing), cmp.Or(later.Shortfall, r.Shortfall), later.Last
}

// A sourceTest is a Test whose calls are linker names without type arguments.
type sourceTest struct {
	Package, Name, File string
	Line                int
	Calls               []string
}

// A listing is what the source defines and calls.
type listing struct {
	// Packages are the program's own, as the linker names them. Of any other, only
	// the indirect calls are listed.
	Packages []string
	Funcs    []sourceFunc
	Calls    []sourceCall
	// Targets holds sets of possible callees. A direct call has a set of one, and
	// calls with the same callees share a set.
	Targets [][]target
}

// A declaration describes a function of the binary, in any package.
type declaration struct {
	Name           string // linker name, without type arguments
	File           string // base name
	Line, EndLine  int
	Doc, Signature string
	Generated      bool `json:",omitempty"`
}

// A sourceFunc is a function that the source defines or calls.
type sourceFunc struct {
	Name string // linker name, without type arguments

	// The rest is set only for a function whose body was read.
	File          string   `json:",omitempty"` // base name
	Package       string   `json:",omitempty"`
	Line, EndLine int      `json:",omitempty"`
	Closure       bool     `json:",omitempty"` // a func literal, or the body of a range over a func
	Outer         int32    `json:",omitempty"` // the function that holds a closure
	Dynamic       bool     `json:",omitempty"` // makes a call whose callee the source does not fix
	Partial       bool     `json:",omitempty"` // not all of its package's values were followed
	Literals      []string `json:",omitempty"`
}

// A sourceCall is one call site. Caller indexes Funcs, and Callees indexes Targets.
type sourceCall struct {
	Caller, Callees int32
	Kind            static.EdgeKind
	Line            int32
	Indirect        bool `json:",omitempty"`
	Followed        bool `json:",omitempty"` // flow analysis found every possible callee
}

// A target is a possible callee.
type target struct {
	Func int32
	// Via is, for an interface call, the pointer method of the implementing type.
	// The call is possible only if the linker kept it, or the same method with a
	// value receiver. It differs from Func when the method is promoted from an embedded field.
	Via string `json:",omitempty"`
}

// maxSourceEdges bounds the work that a listing can ask for, as calls times callees.
const maxSourceEdges = 20_000_000

func (l *listing) validate() error {
	if l == nil {
		return nil
	}
	outside := func(i int32, n int) bool { return i < 0 || int(i) >= n }
	for i, f := range l.Funcs {
		if f.Closure && outside(f.Outer, i) {
			return errors.New("a closure belongs to no function")
		}
	}
	for _, set := range l.Targets {
		for _, t := range set {
			if outside(t.Func, len(l.Funcs)) {
				return errors.New("a callee is out of range")
			}
		}
	}
	edges := 0
	for _, c := range l.Calls {
		if outside(c.Caller, len(l.Funcs)) || outside(c.Callees, len(l.Targets)) || c.Kind < static.Direct || c.Kind > static.Defer || c.Line < 0 {
			return errors.New("a call is out of range")
		}
		edges += len(l.Targets[c.Callees])
		if edges > maxSourceEdges {
			return fmt.Errorf("the source has more than %d possible calls", maxSourceEdges)
		}
	}
	return nil
}
