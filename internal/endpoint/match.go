package endpoint

import (
	"cmp"
	"slices"
	"strings"
)

// Match returns the endpoints that a person means by text, best first. That is an
// endpoint's name, with or without its method, or a path or URL that it serves.
func Match(endpoints []string, text string) []string {
	text = strings.TrimSpace(text)
	method, path := splitMethod(text)
	asked := "/" + strings.TrimPrefix(PathOf(path), "/")

	// The kinds of match, best first.
	const wholeName, samePattern, servesPath, apartFromSlash = 0, 1, 2, 3
	type match struct {
		name  string
		rank  int
		route *route
	}
	var matches []match
	for _, name := range endpoints {
		itsMethod, pattern, _ := strings.Cut(name, " ")
		r := parseRoute(Route{Method: itsMethod, Pattern: pattern})
		switch {
		case name == text:
			matches = append(matches, match{name, wholeName, &route{}})
		case r == nil || path == "" || method != "" && !strings.EqualFold(method, itsMethod):
		case pattern == path || pattern == asked:
			matches = append(matches, match{name, samePattern, r})
		case r.matches(split(asked)):
			matches = append(matches, match{name, servesPath, r})
		case r.matches(split(asked+"/")) || r.matches(split(strings.TrimSuffix(asked, "/"))):
			matches = append(matches, match{name, apartFromSlash, r})
		}
	}
	slices.SortFunc(matches, func(a, b match) int {
		return cmp.Or(a.rank-b.rank, compareRoutes(&route{segments: a.route.segments}, &route{segments: b.route.segments}), cmp.Compare(a.name, b.name))
	})
	var names []string
	for _, m := range matches {
		names = append(names, m.name)
	}
	return names
}

// splitMethod splits text such as "GET /a". The method is empty if there is none.
func splitMethod(text string) (method, path string) {
	if fields := strings.Fields(text); len(fields) == 2 {
		return fields[0], fields[1]
	}
	return "", text
}

// PathOf returns the path of a URL or a request's target.
func PathOf(url string) string {
	if i := strings.IndexAny(url, "?#"); i >= 0 {
		url = url[:i]
	}
	if _, rest, absolute := strings.Cut(url, "://"); absolute && url[0] != '/' {
		_, rest, _ = strings.Cut(rest, "/")
		return "/" + rest
	}
	return url
}
