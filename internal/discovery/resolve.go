package discovery

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/static"
)

// maxTypedBytes bounds a typed name, unless it is exactly a linker name.
const maxTypedBytes = 4 << 10

// maxPastedWords is how many of a pasted line's words are tried as names.
const maxPastedWords = 8

// Match is what a typed name stands for.
type Match struct {
	Name      string  // linker name; without brackets for a whole generic
	Functions []int32 // one function, or a generic's instantiations
}

// candidate is a Match with the facts that choose between several.
type candidate struct {
	Match
	nameFit
	wrapper, own bool
}

// nameFit says how closely a typed name fits a function's.
type nameFit struct {
	exactCase bool
	whole     bool // the import path was typed in full
	literal   bool // no part was skipped
}

// Resolve finds the function that a person means by a linker name, by the end
// of one (Pay, Server.Pay, v1.(*API).query) in any case, by FILE:LINE, or by a line
// of a stack trace. own reports whether a package is the service's own code. If there
// is not exactly one answer, the error is an *AmbiguousError or an *UnknownError.
func Resolve(functions []static.Function, own func(pkg string) bool, typed string) (Match, error) {
	typed = strings.TrimSpace(typed)
	if typed == "" {
		return Match{}, errors.New("no function was named: give one such as main.handleCheckout, Server.Pay or pay.go:41")
	}
	match, err := resolveName(functions, own, typed)
	if _, unknown := errors.AsType[*UnknownError](err); !unknown {
		return match, err
	}

	p := parsePasted(typed)
	if len(p.functions) > 0 {
		// If this build lacks the function, some other one is at its position now.
		match, err = resolveName(functions, own, p.functions[0])
		if _, ambiguous := errors.AsType[*AmbiguousError](err); !ambiguous {
			return match, err
		}
	}
	if len(p.positions) > 0 {
		file, line, _ := splitPosition(p.positions[0])
		at, atErr := resolvePosition(functions, own, p.positions[0], sourceLine{file, line, true})
		if atErr == nil || len(p.functions)+len(p.words) == 0 {
			return at, atErr
		}
	}
	for _, word := range p.words[:min(len(p.words), maxPastedWords)] {
		if named, err := resolveName(functions, own, word); err == nil && len(p.functions) == 0 {
			return named, nil
		}
	}
	return Match{}, err
}

// resolveName is Resolve for a name or a position alone.
func resolveName(functions []static.Function, own func(pkg string) bool, typed string) (Match, error) {
	// Tracebacks, stripped binaries and probe's own text write type arguments as [...],
	// which therefore means the whole generic.
	name := strings.ReplaceAll(typed, "[…]", "[...]")
	if strings.Contains(name, "[...]") {
		name = dwarf.WithoutBrackets(name)
	}
	for i := range functions {
		if functions[i].Name == name {
			return Match{Name: name, Functions: []int32{int32(i)}}, nil
		}
	}
	if len(typed) > maxTypedBytes {
		return Match{}, fmt.Errorf("no function has this name of %d bytes: give a shorter form, such as Server.Pay", len(typed))
	}
	if file, line, ok := splitPosition(typed); ok {
		return resolvePosition(functions, own, typed, sourceLine{file: file, line: line})
	}
	candidates := matchName(functions, own, name)
	if len(candidates) == 0 {
		return Match{}, &UnknownError{Typed: typed, Nearest: nearestNames(functions, own, name)}
	}
	return choose(typed, candidates)
}

// ResolveAll is Resolve for a caller that can choose by itself: an ambiguous name
// gives every candidate.
func ResolveAll(functions []static.Function, own func(pkg string) bool, typed string) ([]Match, error) {
	match, err := Resolve(functions, own, typed)
	if ambiguous := new(AmbiguousError); errors.As(err, &ambiguous) {
		return ambiguous.matches, nil
	}
	return []Match{match}, err
}

// choose narrows candidates by each preference in turn.
func choose(typed string, candidates []candidate) (Match, error) {
	for _, preferred := range []func(candidate) bool{
		func(c candidate) bool { return c.exactCase },
		func(c candidate) bool { return !c.wrapper },
		func(c candidate) bool { return c.whole },
		func(c candidate) bool { return c.literal },
	} {
		if slices.ContainsFunc(candidates, preferred) {
			candidates = slices.DeleteFunc(candidates, func(c candidate) bool { return !preferred(c) })
		}
	}
	var ours, others []Match
	for _, c := range candidates {
		if c.own {
			ours = append(ours, c.Match)
		} else {
			others = append(others, c.Match)
		}
	}
	all := slices.Concat(ours, others)
	if len(ours) == 1 || len(all) == 1 {
		return all[0], nil
	}
	err := &AmbiguousError{Typed: typed, matches: all, Omitted: max(len(all)-maxCandidates, 0)}
	for _, m := range all[:len(all)-err.Omitted] {
		err.Candidates = append(err.Candidates, m.Name)
	}
	return Match{}, err
}

// matchName returns every function that typed could stand for.
func matchName(functions []static.Function, own func(string) bool, typed string) []candidate {
	oneInstance := strings.Contains(typed, "[")
	want, last := plainName(typed), lastElement(typed)

	type group struct {
		name    string
		wrapper bool
	}
	var candidates []candidate
	position := map[group]int{}
	for i := range functions {
		f := &functions[i]
		if !hasLastElement(f.Name, last) {
			continue
		}
		g := group{f.Name, f.Flags&static.Wrapper != 0}
		if f.Flags&static.Native != 0 {
			if !strings.Contains(typed, "<") {
				g.name = withoutTemplates(f.Name)
			}
		} else if !oneInstance {
			g.name = dwarf.WithoutBrackets(f.Name)
		}
		if at, ok := position[g]; ok {
			candidates[at].Functions = append(candidates[at].Functions, int32(i))
		} else if fit, ok := fitName(g.name, want); ok {
			position[g] = len(candidates)
			candidates = append(candidates, candidate{Match{g.name, []int32{int32(i)}}, fit, g.wrapper, own(f.Home())})
		}
	}
	return candidates
}

// fitName compares a linker name with a typed name in its plain form.
func fitName(linker, want string) (nameFit, bool) {
	plain := plainName(linker)
	if endsWithElements(plain, want) {
		return nameFit{exactCase: strings.HasSuffix(plain, want), whole: len(plain) == len(want), literal: true}, true
	}
	// People also leave out the receiver (main.Pay), and name a package as
	// source does, without its version (chi.NewRouter).
	name := dwarf.ParseName(linker)
	if name.Closure != "" || name.Generic {
		return nameFit{}, false
	}
	for _, pkg := range slices.Compact([]string{name.Package, withoutVersion(name.Package)}) {
		for _, loose := range []string{pkg + "." + name.Base, pkg + "." + name.Receiver + "." + name.Base} {
			loose = plainName(loose)
			if endsWithElements(loose, want) {
				return nameFit{exactCase: strings.HasSuffix(loose, want)}, true
			}
		}
	}
	return nameFit{}, false
}

// plainName drops what people do not type: the marks around a pointer
// receiver, and the linker's escape for a dot in an import path.
var plainName = strings.NewReplacer("(", "", "*", "", ")", "", "%2e", ".").Replace

// endsWithElements reports whether end, in any case, is all of name or follows
// a dot, a slash or C++'s or Rust's :: in it.
func endsWithElements(name, end string) bool {
	start := len(name) - len(end)
	return start >= 0 && strings.EqualFold(name[start:], end) &&
		(start == 0 || name[start-1] == '.' || name[start-1] == '/' || name[start-1] == ':')
}

// hasLastElement rejects most names by one byte, without a scan.
func hasLastElement(name, last string) bool {
	if dot := len(name) - len(last) - 1; dot >= 0 && name[dot] != '.' && name[dot] != ':' && name[len(name)-1] != ']' && name[len(name)-1] != '>' {
		return false
	}
	return strings.EqualFold(lastElement(name), last)
}

// lastElement returns what follows a name's last dot, type arguments aside. It
// runs on every function, so it does not allocate.
func lastElement(name string) string {
	end := len(name)
	for depth := 0; end > 0 && (depth > 0 || name[end-1] == ']'); end-- {
		switch name[end-1] {
		case ']':
			depth++
		case '[':
			depth--
		}
	}
	name = withoutLastTemplate(name[:end])
	return name[strings.LastIndexAny(name, ".:")+1:]
}

// withoutVersion cuts /v5 or .v3 from the end of an import path.
func withoutVersion(pkg string) string {
	rest := strings.TrimRight(pkg, "0123456789")
	if rest != pkg && (path.Base(rest) == "v" || path.Ext(rest) == ".v") {
		return rest[:max(len(rest)-len("/v"), 0)]
	}
	return pkg
}
