package discovery

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/static"
)

const (
	maxCandidates = 10
	maxNearest    = 5
	maxTypos      = 2
	// maxCompared bounds the bytes of a name that are compared for typos.
	maxCompared = 64
	// minPart is the least that must be typed for the names that contain it to be near.
	minPart = 3
)

// AmbiguousError means that a typed name fits several functions.
type AmbiguousError struct {
	Typed      string
	Candidates []string // up to 10 names that Resolve accepts, own code first
	Omitted    int      // further candidates
	matches    []Match
}

func (e *AmbiguousError) Error() string {
	text := fmt.Sprintf("%q fits %d functions; name one of them:%s", e.Typed, len(e.Candidates)+e.Omitted, nameLines(e.Candidates))
	if e.Omitted > 0 {
		text += fmt.Sprintf("\n  and %d more", e.Omitted)
	}
	return text
}

// UnknownError means that a typed name fits no function.
type UnknownError struct {
	Typed   string
	Nearest []string // up to 5 names that Resolve accepts, nearest first
}

func (e *UnknownError) Error() string {
	if len(e.Nearest) == 0 {
		return fmt.Sprintf("no function matches %q; search by keyword to find its name", e.Typed)
	}
	return fmt.Sprintf("no function matches %q; the nearest are:%s", e.Typed, nameLines(e.Nearest))
}

// Unwrap gives the error its code.
func (e *UnknownError) Unwrap() error { return advice.UnknownFunction }

// nameLines puts each name on a line of its own. The target chooses its names,
// so one with control characters is quoted.
func nameLines(names []string) string {
	var text strings.Builder
	for _, name := range names {
		if quoted := fmt.Sprintf("%q", name); quoted[1:len(quoted)-1] != name {
			name = quoted
		}
		text.WriteString("\n  " + name)
	}
	return text.String()
}

// nearestNames returns the functions whose last element is a typo or two away
// from that of typed, or contains it.
func nearestNames(functions []static.Function, own func(string) bool, typed string) []string {
	type suggestion struct {
		name     string
		distance int
	}
	want, last := plainName(dwarf.WithoutBrackets(typed)), lastElement(typed)
	allowed := min(len(last)/3, maxTypos)
	var near []suggestion
	for i := range functions {
		f := &functions[i]
		if f.Flags&static.Wrapper != 0 {
			continue
		}
		element := lastElement(f.Name)
		distance := editDistance(element, last, allowed)
		if distance > allowed && (len(last) < minPart || !containsFold(element, last)) {
			continue
		}
		name := dwarf.WithoutBrackets(f.Name)
		// The package or receiver that was typed counts too, and so does a
		// mismatch there if it is all that was wrong.
		qualifier, plain := strings.TrimSuffix(want, last), strings.TrimSuffix(plainName(name), element)
		distance += editDistance(plain[max(len(plain)-len(qualifier), 0):], qualifier, maxTypos)
		if !own(f.Home()) {
			distance += maxTypos
		}
		near = append(near, suggestion{name, distance})
	}
	slices.SortFunc(near, func(a, b suggestion) int {
		return cmp.Or(cmp.Compare(a.distance, b.distance), cmp.Compare(len(a.name), len(b.name)), cmp.Compare(a.name, b.name))
	})
	near = slices.Compact(near)
	var names []string
	for _, s := range near[:min(len(near), maxNearest)] {
		names = append(names, s.name)
	}
	return names
}

// editDistance returns the Levenshtein distance between the bytes of a and b,
// ignoring ASCII case, or limit+1 if it is greater than limit.
func editDistance(a, b string, limit int) int {
	if len(b) > maxCompared || len(a) > len(b)+limit || len(b) > len(a)+limit {
		return limit + 1
	}
	var row [maxCompared + 1]int
	for j := range len(b) + 1 {
		row[j] = j
	}
	for i := range len(a) {
		diagonal, least := row[0], i+1
		row[0] = i + 1
		for j := range len(b) {
			if lowerASCII(a[i]) != lowerASCII(b[j]) {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
			least = min(least, row[j+1])
		}
		if least > limit {
			return limit + 1
		}
	}
	return min(row[len(b)], limit+1)
}

func containsFold(s, part string) bool {
	for i := range len(s) - len(part) + 1 {
		if lowerASCII(s[i]) == lowerASCII(part[0]) && strings.EqualFold(s[i:i+len(part)], part) {
			return true
		}
	}
	return false
}

func lowerASCII(c byte) byte {
	if 'A' <= c && c <= 'Z' {
		return c + 'a' - 'A'
	}
	return c
}
