package discovery

import (
	"slices"
	"testing"
)

func TestAnErrorIsTracedToWhereItArises(t *testing.T) {
	eof := Failure{"read", "io.EOF", 12, 14}
	passedUp := []Failure{eof, {"check", "*rule", 22, 24}, {"parse", "*wrap", 10, 30}, {"handle", "*wrap", 0, 40}}
	// cleanUp fails too, but is not what handle was given.
	afterwards := append(slices.Clone(passedUp), Failure{"cleanUp", "*closed", 50, 60})
	cutShort := []Failure{eof, {"parse", "io.EOF", 10, 30}, {"handle", "*wrap", 0, 40}}
	times := func(n int, failed bool, failures ...Failure) []Attempt {
		return slices.Repeat([]Attempt{{failed, failures}}, n)
	}
	for name, c := range map[string]struct {
		attempts []Attempt
		want     []string
	}{
		"beside a routine EOF":     {append(times(9, true, passedUp...), times(40, false, eof)...), []string{"handle", "parse", "check"}},
		"made after a routine EOF": {append(times(9, true, eof, passedUp[2]), times(40, false, eof)...), []string{"parse"}},
		"with every request":       {times(9, true, eof, passedUp[2]), []string{"parse"}},
		"an EOF that is passed up": {append(times(9, true, cutShort...), times(40, false)...), []string{"handle", "parse", "read"}},
		"a routine one later":      {append(times(9, true, afterwards...), times(40, false, eof, afterwards[4])...), []string{"handle", "parse", "check"}},
		"the commoner of two":      {append(times(9, true, passedUp...), times(2, true, Failure{"auth", "*denied", 1, 2})...), []string{"handle", "parse", "check"}},
		"only routine errors":      {append(times(9, true, eof), times(40, false, eof)...), nil},
	} {
		origin, found := FindOrigin(c.attempts)
		var got []string
		for _, f := range origin.Chain {
			got = append(got, f.Function)
		}
		if !slices.Equal(got, c.want) || found != (c.want != nil) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
