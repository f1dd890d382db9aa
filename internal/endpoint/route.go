package endpoint

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// maxPattern bounds the length of a route.
const maxPattern = 256

// segmentKind is in order of precedence.
type segmentKind uint8

const (
	literal     segmentKind = iota
	constrained             // by a regular expression, or by text around a parameter
	parameter
	rest  // a named wildcard for the rest of the path
	mount // one without a name, behind which there is often another router
)

type segment struct {
	kind segmentKind
	text string
	rule *regexp.Regexp // if constrained
}

// route is a pattern in the syntax of net/http, chi, gin, echo or gorilla/mux.
// A final slash matches only itself: for net/http it is also a mount, and those
// name nothing.
type route struct {
	Route
	segments []segment
	prefix   bool // it is a Request.Pattern that ends in a slash
}

func parseRoutes(routes []Route) (parsed []*route) {
	for _, r := range routes {
		if p := parseRoute(r); p != nil {
			p.prefix = false
			parsed = append(parsed, p)
		}
	}
	return parsed
}

// parseRoute returns nil if the text is not a pattern.
func parseRoute(r Route) *route {
	root := strings.IndexByte(r.Pattern, '/') // after any host
	if root < 0 || len(r.Method)+len(r.Pattern) > maxPattern || !printable(r.Method+r.Pattern) {
		return nil
	}
	parsed := &route{Route: r, prefix: strings.HasSuffix(r.Pattern, "/")}
	depth, from := 0, root+1
	for i := from; i <= len(r.Pattern); i++ {
		switch {
		case i == len(r.Pattern) || r.Pattern[i] == '/' && depth == 0:
			parsed.segments = append(parsed.segments, parseSegment(r.Pattern[from:i], i == len(r.Pattern)))
			from = i + 1
		case r.Pattern[i] == '{':
			depth++
		case r.Pattern[i] == '}':
			depth--
		}
	}
	return parsed
}

func printable(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) })
}

var (
	plainParameter = regexp.MustCompile(`^(\{[^{}:]*\}|:.+|\*)$`)
	restParameter  = regexp.MustCompile(`^(\{\w+(\.\.\.|:\.[*+])\}|\*\w+)$`)
	// A rule can hold one level of braces, as in {id:[0-9]{4}}.
	innerParameter = regexp.MustCompile(`\{[^{}:]*(?::((?:[^{}]|\{[^{}]*\})*))?\}|\*$`)
)

func parseSegment(text string, last bool) segment {
	switch {
	case text == "{$}":
		return segment{}
	case last && text == "*":
		return segment{kind: mount}
	case last && restParameter.MatchString(text):
		return segment{kind: rest}
	case plainParameter.MatchString(text):
		return segment{kind: parameter}
	}
	source, from := "", 0
	for _, at := range innerParameter.FindAllStringSubmatchIndex(text, -1) {
		rule := ".+"
		if at[2] >= 0 {
			rule = text[at[2]:at[3]]
		}
		source += regexp.QuoteMeta(text[from:at[0]]) + "(?:" + rule + ")"
		from = at[1]
	}
	if from > 0 {
		if rule, err := regexp.Compile("^" + source + regexp.QuoteMeta(text[from:]) + "$"); err == nil {
			return segment{kind: constrained, rule: rule}
		}
	}
	return segment{text: text}
}

// split returns the segments of a path, or nil if it does not start at the root.
func split(path string) []string {
	if !strings.HasPrefix(path, "/") {
		return nil
	}
	return strings.Split(path[1:], "/")
}

func (r *route) last() segmentKind { return r.segments[len(r.segments)-1].kind }

// open reports whether the route ends in a wildcard for the rest of the path.
func (r *route) open() bool { return r.last() >= rest }

// specific reports whether the route says what a request is for, and is neither
// a catch-all nor a mount.
func (r *route) specific() bool {
	return !r.prefix && r.last() != mount && (r.last() != rest || len(r.segments) > 1)
}

func (r *route) sameAs(other *route) bool {
	return r.Method == other.Method && r.Pattern == other.Pattern
}

func (r *route) accepts(method string) bool {
	return r.Method == method || r.Method == "" && method != grpcMethod || r.Method == "GET" && method == "HEAD"
}

func (r *route) matches(path []string) bool {
	if len(path) < len(r.segments) || len(path) > len(r.segments) && !r.open() {
		return false
	}
	for i, s := range r.segments {
		if s.kind == literal && s.text != path[i] || s.kind == parameter && path[i] == "" || s.kind == constrained && !s.rule.MatchString(path[i]) {
			return false
		}
	}
	return true
}

// compareRoutes puts first the route that a router would choose.
func compareRoutes(a, b *route) int {
	breadth := func(r *route) int { return slices.Index([]string{"GET", ""}, r.Method) } // GET takes HEAD too
	return cmp.Or(
		slices.CompareFunc(a.segments, b.segments, func(a, b segment) int { return cmp.Compare(a.kind, b.kind) }),
		cmp.Compare(breadth(a), breadth(b)))
}
