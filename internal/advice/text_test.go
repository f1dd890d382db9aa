package advice

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestTextReadsAsSprintfWouldWriteIt(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 4))
	pieces := []struct {
		format string
		arg    any
	}{
		{"%v", Attach}, {"%v", Context("main.(*T).it's")}, {"%v", Since}, {"%v", Optional(" or %v", FlameGraph)}, {"%s", "100%d `probe doctor`"},
		{"%.3q", "a%vbcd"}, {"%5.1f%%", 12.34}, {"%d", 7}, {"%s", ""}, {"%v", fmt.Errorf("at a: %w", Invalid.Errorf("see %v", Doctor))},
	}
	for range 2000 {
		var format strings.Builder
		var args []any
		steps := 0
		for range random.IntN(6) {
			i := random.IntN(len(pieces))
			format.WriteString(pieces[i].format + []string{"", " ", "; %% é"}[random.IntN(3)])
			args = append(args, pieces[i].arg)
			if slices.Contains([]int{0, 1, 3, 9}, i) {
				steps++
			}
		}
		text := Textf(format.String(), args...)
		if want := fmt.Sprintf(format.String(), args...); text.String() != want || len(text.Steps()) != steps {
			t.Fatalf("%q gives %q with %d steps, want %q with %d", format.String(), text, len(text.Steps()), want, steps)
		}
	}
}

func TestOptionalClauseGoesWithAnythingThatIsNotOffered(t *testing.T) {
	text := Textf("give %v%v%v", Since, Optional(", or %v", Host), Optional(", or %v and %v", Host, Build))
	got := text.Render(func(p Part) (string, bool) { return "<" + string(p.Term) + ">", p.Term == Host })
	if want := "give <since>, or <host>"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestErrorKeepsItsCodeAndPartsOnTheWayToAnotherProcess(t *testing.T) {
	sent := errors.Join(errors.New("first"), fmt.Errorf("on a: %w", Errorf("%w; %v", Denied.Errorf("no"), Privileges)))
	encoded, err := json.Marshal(Flatten(sent))
	received := new(Failure)
	if err := errors.Join(err, json.Unmarshal(encoded, received)); err != nil {
		t.Fatal(err)
	}
	got := TextOf(received).Render(func(p Part) (string, bool) { return string(p.Term), true })
	if received.Error() != sent.Error() || CodeOf(received) != Denied || !errors.Is(received, Denied) || got != "first\non a: no; privileges" {
		t.Errorf("got %+v, which reads %q", received, got)
	}
}
