package endpoint

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

const (
	// What the names of all services may hold, and what one costs beyond its text.
	maxNameBytes     = 3 << 20
	nameCost         = 112
	maxSpanPositions = 1 << 13
	// maxServicePositions keeps one service from taking them all.
	maxServicePositions = 1 << 10

	maxSpanPath = 192
	maxSpanName = 128

	// nameLife is how long a name is kept without a request. A service's spans
	// outlast its releases, whose routes would otherwise add up to the limit.
	nameLife = 24 * time.Hour
	// established is the number of requests from which a path keeps its name when
	// a flood of other words makes its position an id.
	established = 10
)

// spanNames turns one service's server spans into a bounded set of endpoints.
type spanNames struct {
	use     *spanUse
	paths   normaliser
	given   map[string]*spanName
	guessed int
}

type spanName struct {
	text     string
	used     time.Time
	requests int64
	guessed  bool
}

func newSpanNames(use *spanUse) spanNames {
	return spanNames{use: use, paths: newNormaliser(), given: map[string]*spanName{}}
}

// observe learns from the path of a span that has no route.
func (n *spanNames) observe(s *Span) {
	if s.RPCSystem != "" || s.httpMethod() == "" || s.route() != "" || s.outcome().missing {
		return
	}
	before := n.paths.positions
	n.paths.limit = min(maxServicePositions, before+maxSpanPositions-n.use.positions)
	n.paths.observe(s.path())
	n.use.positions += n.paths.positions - before
}

// name returns a span's endpoint, and whether that is its own and not one that
// stands for many. Missing is as in outcome.
func (n *spanNames) name(s *Span, missing bool, now time.Time) (_ string, own bool) {
	const reserved = 3
	text, guessed := n.propose(s)
	name := n.given[text]
	switch {
	case name != nil:
	case text == UnknownMethod:
		return UnknownMethod, false
	case missing && (guessed || s.RPCSystem != ""):
		return NotFound, false
	case text == "" || len(n.given) >= MaxEndpoints-reserved || guessed && n.guessed >= maxGuessed || n.use.nameBytes >= maxNameBytes:
		return Other, false
	default:
		name = &spanName{text: strings.Clone(text), guessed: guessed}
		n.given[name.text] = name
		n.guessed += int(bit(guessed))
		n.use.nameBytes += nameCost + len(text)
	}
	name.used = now
	name.requests++
	return name.text, true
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
		return tidy(s.RPCSystem+" /"+strings.TrimPrefix(s.RPCMethod, "/"), maxPattern), false
	case s.RPCSystem != "" || s.Method == "":
		return n.fromName(s.Name), true
	case method == "":
		return UnknownMethod, false
	default:
		if route := s.route(); route != "" {
			return method + " " + route, false
		}
		if s.Path == "" {
			return n.fromName(s.Name), true
		}
		plain := method + " /" + strings.Join(n.paths.words(s.path()), "/")
		if name := n.given[plain]; name != nil && name.requests >= established && s.Path[0] == '/' {
			return plain, true
		}
		return method + " " + n.paths.name(s.path()), true
	}
}

// fromName takes any query and ids out of a span's name.
func (n *spanNames) fromName(name string) string {
	name, _, _ = strings.Cut(name, "?")
	words := strings.Fields(tidy(name, maxSpanName))
	for i, word := range words {
		if strings.HasPrefix(word, "/") {
			words[i] = "/" + strings.Join(n.paths.words(word, false), "/")
		} else if strings.ContainsAny(word, "0123456789@") && looksLikeID(word) {
			words[i] = id
		}
	}
	return tidy(strings.Join(words, " "), maxSpanName)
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
	n.use.positions -= n.paths.positions
}

// httpMethod returns a span's method if it is a standard one, or else "".
func (s *Span) httpMethod() string {
	if i := slices.Index(httpMethods, strings.ToUpper(s.Method)); i >= 0 {
		return httpMethods[i]
	}
	return ""
}

// path returns the start of a span's path, and whether there is more.
func (s *Span) path() (path string, cut bool) {
	return s.Path[:min(len(s.Path), maxSpanPath)], len(s.Path) > maxSpanPath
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
		route = "/" + route // as Django and ASP.NET leave out
	}
	// A final slash is a mount in net/http, and only itself in other routers.
	mount := strings.HasSuffix(route, "/") && strings.Count(s.Path, "/") >= strings.Count(route, "/") &&
		(!strings.HasSuffix(s.Path, "/") || strings.Count(s.Path, "/") > strings.Count(route, "/"))
	catchAll := strings.HasSuffix(route, "/*") || strings.HasSuffix(route, "/**") || restParameter.MatchString(route[1:])
	if s.Path != "" && (mount || catchAll) {
		return ""
	}
	return route
}
