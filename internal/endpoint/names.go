package endpoint

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/probe/probe/internal/dwarf"
)

// The endpoints that stand for many requests.
const (
	NotFound      = "[not found]"
	UnknownMethod = "[unknown method]"
	Other         = "[other]"
)

const (
	// MaxEndpoints bounds the names that one Monitor ever gives, including the three above.
	MaxEndpoints = 200
	maxOwnNames  = MaxEndpoints - 3
	// At most maxGuessed names may come from no route, so that junk leaves room for routes.
	maxGuessed = 150
	maxLearned = 1024

	grpcMethod = "gRPC"
)

var (
	httpMethods = []string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "CONNECT", "OPTIONS", "TRACE", "QUERY"}
	grpcPath    = regexp.MustCompile(`^/[A-Za-z_][\w.]*/[A-Za-z_]\w*$`)
)

// namer turns what requests asked for into a bounded set of endpoint names.
type namer struct {
	static  []*route
	learned map[string]*route // by the text of Request.Pattern; nil if that does not parse
	routes  []*route          // both kinds, most specific first; nil if out of date
	methods map[string]bool
	paths   normaliser
	given   map[string]bool
	guessed int
}

func newNamer() *namer {
	return &namer{learned: map[string]*route{}, paths: newNormaliser(), given: map[string]bool{}}
}

// readProgram lets names keep the words that are in a program. It is called before any request.
func (n *namer) readProgram(bin *dwarf.Binary) { n.paths.program = wordsOf(bin) }

// prepare does the slow part of the next assign, and needs no lock.
func (n *namer) prepare() { n.paths.program.prepare() }

func (n *namer) setRoutes(routes []*route) { n.static, n.routes = routes, nil }

// learn returns the route of a Request.Pattern, or nil. It then also names the
// requests that have not been through the router, or are still in flight.
func (n *namer) learn(text []byte) *route {
	r, known := n.learned[string(text)]
	if program := n.paths.program; program != nil && (len(text) == 0 || r != nil && !r.specific()) {
		program.wanted.Store(true)
	}
	if known || len(text) == 0 || len(n.learned) == maxLearned {
		return r
	}
	method, pattern := splitMethod(string(text))
	r = parseRoute(Route{Method: method, Pattern: pattern})
	n.learned[string(text)], n.routes = r, nil
	return r
}

// index merges the static and the learned routes.
func (n *namer) index() {
	n.routes = append([]*route{}, n.static...)
	for _, text := range slices.Sorted(maps.Keys(n.learned)) {
		if r := n.learned[text]; r != nil {
			n.routes = append(n.routes, r)
			r.Handler = ""
			if i := slices.IndexFunc(n.static, r.sameAs); i >= 0 {
				r.Handler = n.static[i].Handler
			}
		}
	}
	slices.SortStableFunc(n.routes, compareRoutes)
	n.methods = map[string]bool{grpcMethod: true}
	for _, method := range httpMethods {
		n.methods[method] = true
	}
	for _, r := range n.routes {
		n.methods[cmp.Or(r.Method, "GET")] = true
		n.paths.keepWordsOf(r)
	}
}

// route returns the specific route of a target, or nil.
func (n *namer) route(t *requestTarget) *route {
	if t.pattern != nil && t.pattern.specific() {
		return t.pattern
	}
	segments := split(t.path)
	for _, r := range n.routes {
		// If the path was cut short, only a route that ends in a wildcard can be recognised.
		if r.matches(segments) && r.accepts(t.method) && (!t.cut || r.open()) && r.specific() {
			return r
		}
	}
	return nil
}

// assign names the targets. It looks at all of them before it names any, so that no name holds a
// word that the same requests show to be an id.
func (n *namer) assign(targets []*requestTarget) {
	if n.routes == nil {
		n.index()
	}
	var unrouted []*requestTarget
	var seen []requestedPath
	routed, grpc := map[string]bool{}, map[string]bool{}
	for _, t := range targets {
		// A request with a specific pattern has no path either, and is no gRPC call.
		if t.method == grpcMethod && t.path != "" {
			grpc[t.path] = true
		}
	}
	for _, t := range targets {
		// PRI opens an h2c connection, and a gRPC server behind an HTTP one counts
		// its own requests.
		if t.method == "PRI" || t.method == "POST" && (grpc[t.path] || n.given[grpcMethod+" "+t.path]) {
			continue
		}
		if !n.methods[t.method] {
			t.name, t.nameIfMissing = UnknownMethod, UnknownMethod
		} else if r := n.route(t); r != nil {
			t.name, t.handler = t.method+" "+r.Pattern, r.Handler
			t.nameIfMissing, routed[t.name] = t.name, true
		} else {
			unrouted = append(unrouted, t)
			if s, ok := t.requestedPath(); ok && t.found > 0 {
				seen = append(seen, s)
			}
		}
	}
	n.paths.observe(seen)
	for _, t := range unrouted {
		t.name = n.guess(t)
		if t.pattern != nil {
			t.handler = t.pattern.Handler
		}
	}
	n.admit(targets, routed)
	for _, t := range unrouted {
		// A 404 belongs to its endpoint if that also gives other answers. But a name made only of
		// placeholders would collect all that vulnerability scanners ask for.
		t.nameIfMissing = NotFound
		if n.given[t.name] && hasWord(t.name) {
			t.nameIfMissing = t.name
		}
	}
	for _, t := range targets {
		if t.name != "" && t.name != UnknownMethod && !n.given[t.name] {
			if routed[t.name] {
				t.nameIfMissing = Other
			}
			t.name, t.handler = Other, ""
		}
	}
}

// hasWord reports whether any of a guessed name's segments was kept.
func hasWord(name string) bool {
	_, path, _ := strings.Cut(name, " ")
	return path != unknownRPC && slices.ContainsFunc(split(path), func(word string) bool { return word != idSegment && word != restSegment })
}

func (n *namer) guess(t *requestTarget) string {
	if s, ok := t.requestedPath(); ok {
		return t.method + " " + n.paths.name(s)
	}
	return Other
}

// requestedPath returns false for a gRPC call whose path is no method's.
func (t *requestTarget) requestedPath() (requestedPath, bool) {
	rpc := t.method == grpcMethod
	return requestedPath{path: t.path, cut: t.cut, rpc: rpc, requests: t.found}, !rpc || !t.cut && grpcPath.MatchString(t.path)
}

// admit gives out the names that are left, to the busiest first.
func (n *namer) admit(targets []*requestTarget, routed map[string]bool) {
	wanted := map[string]int{}
	for _, t := range targets {
		if t.name != "" && t.name != UnknownMethod && t.name != Other && !n.given[t.name] && (t.found > 0 || routed[t.name]) {
			wanted[t.name] += t.found
		}
	}
	for _, name := range slices.SortedFunc(maps.Keys(wanted), func(a, b string) int { return cmp.Or(wanted[b]-wanted[a], cmp.Compare(a, b)) }) {
		if len(n.given) < maxOwnNames && (routed[name] || n.guessed < maxGuessed) {
			n.given[name] = true
			if !routed[name] {
				n.guessed++
			}
		}
	}
}
