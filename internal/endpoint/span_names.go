package endpoint

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/probe/probe/internal/redact"
)

const (
	// maxNameBytes bounds the names of all services. Each costs nameCost besides its text.
	maxNameBytes = 3 << 20
	nameCost     = 112
	// The normalisers of all services share maxSpanEvidence, within these bounds for each.
	maxSpanEvidence                        = 1 << 15
	minServiceEvidence, maxServiceEvidence = 1 << 6, 1 << 11

	maxSpanPath = 192
	maxSpanName = 128

	// nameLife is how long a name is kept without a request. A service's spans
	// outlast its releases, whose routes would otherwise add up to the limit.
	nameLife = 24 * time.Hour
)

// spanNames turns one service's server spans into a bounded set of endpoints.
type spanNames struct {
	use     *spanMemory
	paths   normaliser
	given   map[string]*spanName
	guessed int
}

type spanName struct {
	text          string
	used          time.Time
	guessed       bool
	standsForMany bool // as [other] does
}

func newSpanNames(use *spanMemory) spanNames {
	return spanNames{use: use, paths: newNormaliser(), given: map[string]*spanName{}}
}

// guessedPaths returns the paths from which a span's name would be guessed.
func (s *Span) guessedPaths() (seen []requestedPath) {
	switch {
	case s.outcome().missing || s.RPCSystem == "grpc" || s.RPCSystem != "" && s.RPCMethod != "":
	case s.RPCSystem != "" || s.Method == "" || s.Path == "" && s.Route == "":
		_, seen = s.nameParts()
	case s.httpMethod() != "" && s.route() == "":
		seen = append(seen, s.path())
	}
	return seen
}

func (n *spanNames) observe(seen []requestedPath) {
	before := n.paths.size()
	n.paths.limit = max(minServiceEvidence, min(maxServiceEvidence, before+maxSpanEvidence-n.use.evidence))
	n.paths.observe(seen)
	n.use.evidence += n.paths.size() - before
}

// name returns a span's endpoint. missing is outcome.missing.
func (n *spanNames) name(s *Span, missing bool, now time.Time) spanName {
	text, guessed := n.propose(s)
	name := n.given[text]
	switch {
	case text == UnknownMethod:
		return spanName{text: UnknownMethod, standsForMany: true}
	case missing && (guessed || s.RPCSystem != "") && (name == nil || guessed && !hasWord(text)):
		return spanName{text: NotFound, standsForMany: true}
	case name != nil:
	case text == "" || len(n.given) >= maxOwnNames || guessed && n.guessed >= maxGuessed || n.use.nameBytes >= maxNameBytes:
		return spanName{text: Other, standsForMany: true}
	default:
		name = &spanName{text: strings.Clone(text), guessed: guessed}
		n.given[name.text] = name
		n.guessed += int(bit(guessed))
		n.use.nameBytes += nameCost + len(text)
	}
	name.used = now
	return *name
}

// propose returns the name that a span would have if there were no limit, or "".
func (n *spanNames) propose(s *Span) (text string, guessed bool) {
	switch method := s.httpMethod(); {
	case s.RPCSystem == "grpc":
		if path := "/" + strings.TrimPrefix(cmp.Or(s.RPCMethod, s.Name), "/"); len(path) <= maxPattern && grpcPath.MatchString(path) {
			return grpcMethod + " " + path, false
		}
		return "", false
	case s.RPCSystem != "" && s.RPCMethod != "":
		return sanitise(s.RPCSystem+" /"+strings.TrimPrefix(s.RPCMethod, "/"), maxPattern), false
	case s.RPCSystem != "" || s.Method == "":
		return n.fromName(s), true
	case method == "":
		return UnknownMethod, false
	default:
		if route := s.route(); route != "" {
			return method + " " + route, false
		}
		if s.Path == "" {
			return n.fromName(s), true
		}
		return method + " " + n.paths.name(s.path()), true
	}
}

// nameParts splits a span's name into the operation and the rest. The operation is its first word,
// unless that is a path or an id. The rest may hold anything, so it is normalised like a path: "load
// order 17" gives the operation "load" and the path "order/17".
func (s *Span) nameParts() (operation string, rest []requestedPath) {
	name, _, _ := strings.Cut(s.Name, "?")
	words := strings.Fields(sanitise(name, maxSpanName))
	if len(words) > 0 && !strings.Contains(words[0], "/") {
		operation, words = words[0], words[1:]
		if strings.ContainsAny(operation, "0123456789@") && looksLikeID(operation) {
			operation = idSegment
		}
	}
	if len(words) > 0 && slices.Contains(httpMethods, words[0]) { // as in "HTTP GET"
		operation, words = strings.TrimSpace(operation+" "+words[0]), words[1:]
	}
	for i, word := range words {
		isPath := strings.Contains(word, "/")
		if isPath || i == 0 || !rest[len(rest)-1].spaced {
			rest = append(rest, requestedPath{path: "/" + strings.TrimPrefix(PathOf(word), "/"), spaced: !isPath, requests: 1})
		} else {
			rest[len(rest)-1].path += "/" + word
		}
	}
	return operation, rest
}

func (n *spanNames) fromName(s *Span) string {
	name, rest := s.nameParts()
	for _, part := range rest {
		if part.spaced {
			name += strings.ReplaceAll(n.paths.name(part), "/", " ")
		} else {
			name += " " + n.paths.name(part)
		}
	}
	return sanitise(strings.TrimSpace(name), maxSpanName)
}

// expire forgets the names that were last used before a time.
func (n *spanNames) expire(before time.Time) {
	for _, name := range n.given {
		if name.used.Before(before) {
			n.drop(name)
		}
	}
}

func (n *spanNames) drop(name *spanName) {
	delete(n.given, name.text)
	n.guessed -= int(bit(name.guessed))
	n.use.nameBytes -= nameCost + len(name.text)
}

// release gives back all that the names hold. They are not to be used again.
func (n *spanNames) release() {
	for _, name := range n.given {
		n.drop(name)
	}
	n.use.evidence -= n.paths.size()
}

// httpMethod returns a span's method if it is a standard one, or else "".
func (s *Span) httpMethod() string {
	if i := slices.Index(httpMethods, strings.ToUpper(s.Method)); i >= 0 {
		return httpMethods[i]
	}
	return ""
}

func (s *Span) path() requestedPath {
	return requestedPath{path: s.Path[:min(len(s.Path), maxSpanPath)], cut: len(s.Path) > maxSpanPath, requests: 1}
}

// route returns a span's route, or "" if it has none that says more than its path.
// It does without parseRoute, which would compile a sender's regular expressions.
func (s *Span) route() string {
	route := s.Route
	if route == "" {
		// Around a ServeMux, otelhttp learns the pattern too late for http.route, and
		// puts it in the name. Others put the path there, which has no parameters.
		method, rest, _ := strings.Cut(s.Name, " ")
		if method != s.Method || s.Path == "" || !strings.HasPrefix(rest, "/") || !strings.Contains(rest, "/{") || strings.Contains(rest, "?") || strings.Contains(s.Path, "{") {
			return ""
		}
		route = rest
	}
	if method, rest, found := strings.Cut(route, " "); found && slices.Contains(httpMethods, method) {
		route = strings.TrimSpace(rest) // a whole Request.Pattern
	}
	if route == "" || len(route) > maxPattern || !printable(route) {
		return ""
	}
	if route[0] != '/' {
		route = "/" + route // Django and ASP.NET leave it out
	}
	// A final slash is a mount in net/http, and only itself in other routers.
	mount := strings.HasSuffix(route, "/") && strings.Count(s.Path, "/") >= strings.Count(route, "/") &&
		(!strings.HasSuffix(s.Path, "/") || strings.Count(s.Path, "/") > strings.Count(route, "/"))
	catchAll := strings.HasSuffix(route, "/*") || strings.HasSuffix(route, "/**") || restParameter.MatchString(route[1:])
	if s.Path != "" && (mount || catchAll) {
		return ""
	}
	// Some instrumentation gives the request's own target as the route.
	if target := PathOf(route); target == s.Path && (target != route || slices.ContainsFunc(split(route), isValue)) {
		return ""
	}
	return redact.Text(route)
}

func isValue(segment string) bool {
	return segment != "" && looksLikeID(segment) && !strings.Contains(segment, ":")
}
