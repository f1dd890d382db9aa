package present

import (
	"encoding/json"
	"errors"
	"math"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"
)

func TestThreeDigitsAreShownAndRight(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	values := []float64{0.9994, 0.9996, 9.996, 99.94, 99.96, 100, 999.4}
	for range 5000 {
		values = append(values, math.Pow(10, 8.9*random.Float64()-6))
	}
	for _, v := range values {
		text := Digits(v)
		got, err := strconv.ParseFloat(text, 64)
		if err != nil {
			t.Fatal(err)
		}
		want, _ := strconv.ParseFloat(strconv.FormatFloat(v, 'e', 2, 64), 64)
		if got != want || len(strings.TrimLeft(strings.Replace(text, ".", "", 1), "0")) != 3 {
			t.Fatalf("%v is shown as %s, want %v", v, text, want)
		}
	}
	if got := Digits(0) + " " + Digits(12345.6); got != "0 12346" {
		t.Errorf("got %s", got)
	}
}

func TestDurationsTakeTheUnitThatSuitsThem(t *testing.T) {
	for ms, want := range map[float64]string{0.00025: "250ns", 0.0009996: "1.00µs", 0.0125: "12.5µs", 0.9996: "1.00ms", 190: "190ms", 999.6: "1.00s", 61_000: "61.0s", -12.5: "-12.5ms"} {
		if got := Duration(&ms); got != want {
			t.Errorf("%v ms is shown as %s, want %s", ms, got, want)
		}
	}
}

// internal/web/format.test.js holds the page's script to the same cases.
func TestRulesThatThePageRepeats(t *testing.T) {
	var cases struct {
		Numbers, Durations, Margins []struct {
			Value float64
			Want  string
		}
		Shares []struct {
			Part, Whole int64
			Want        string
		}
		Labels []struct{ Name, Want string }
		Spent  []struct {
			CPUPct *float64 `json:"cpu_pct"`
			Reason string   `json:"wait_reason"`
			Want   string
		}
	}
	text, err := os.ReadFile("testdata/cases.json")
	if err := errors.Join(err, json.Unmarshal(text, &cases)); err != nil {
		t.Fatal(err)
	}
	if min(len(cases.Numbers), len(cases.Durations), len(cases.Margins), len(cases.Shares), len(cases.Labels), len(cases.Spent)) == 0 {
		t.Fatal("a rule has no cases")
	}
	expect := func(given any, got, want string) {
		t.Helper()
		if got != want {
			t.Errorf("%+v gave %q", given, got)
		}
	}
	for _, c := range cases.Numbers {
		expect(c, Number(c.Value), c.Want)
	}
	for _, c := range cases.Durations {
		expect(c, Duration(&c.Value), c.Want)
	}
	for _, c := range cases.Margins {
		expect(c, Margin(c.Value), c.Want)
	}
	for _, c := range cases.Shares {
		expect(c, Share(c.Part, c.Whole), c.Want)
	}
	for _, c := range cases.Labels {
		expect(c, Label(c.Name), c.Want)
	}
	for _, c := range cases.Spent {
		expect(c, Spent(c.CPUPct, c.Reason), c.Want)
	}
}

func TestPercentNeverRoundsAPartToNothing(t *testing.T) {
	for pct, want := range map[float64][2]string{0: {"  0.0%", "0%"}, 0.04: {" <0.1%", "<0.1%"}, 0.06: {"  0.1%", "0.1%"}, 20: {" 20.0%", "20%"}, 100: {"100.0%", "100%"}} {
		if got := [2]string{Percent(&pct), ShortPercent(&pct)}; got != want {
			t.Errorf("%v is shown as %q, want %q", pct, got, want)
		}
	}
	if got := Percent(nil) + ShortPercent(nil) + Duration(nil) + Rate(nil); got != "" {
		t.Errorf("what was not measured is shown as %q", got)
	}
}
