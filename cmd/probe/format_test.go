package main

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/callgraph"
)

func TestEscapeLeavesNoControlAndKeepsJSONsMeaning(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	pieces := []string{"a", "é", "世", "<", `\`, `"`, "\x00", "\x1b[2J", "\r", "\n", "\t", "\x7f", "\u009b", "\u202e", "\u2066", "\x9b", "\xff"}
	for range 2000 {
		var text string
		for range random.IntN(8) {
			text += pieces[random.IntN(len(pieces))]
		}
		got := escape(text, "")
		if !utf8.ValidString(got) || strings.ContainsFunc(got, unicode.IsControl) || strings.ContainsAny(got, "\u202e\u2066") || escape(got, "") != got {
			t.Fatalf("%q became %q", text, got)
		}
		if kept := escape(text, "\n"); strings.Count(kept, "\n") != strings.Count(text, "\n") {
			t.Fatalf("%q lost a line break: %q", text, kept)
		}
		encoded, err := json.Marshal(text)
		check(t, err)
		var want, back string
		check(t, json.Unmarshal(encoded, &want))
		check(t, json.Unmarshal([]byte(escape(string(encoded), "")), &back))
		if back != want {
			t.Fatalf("%s came back as %q", encoded, back)
		}
	}
	if text := `main.(*T).é<'&>`; escape(text, "") != text {
		t.Errorf("plain text became %q", escape(text, ""))
	}
}

func TestHistogramRowsHoldEachCallInItsRange(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	for range 300 {
		var calls []time.Duration
		var buckets []api.HistogramBucket
		least, spread := math.Pow(10, 2+6*random.Float64()), 4*random.Float64()*random.Float64()
		for range 1 + random.IntN(50) {
			calls = append(calls, time.Duration(least*math.Pow(10, spread*random.Float64())))
		}
		slices.Sort(calls)
		for _, call := range calls {
			low, high := callgraph.BucketOf(call).Bounds()
			buckets = append(buckets, api.HistogramBucket{FromMs: float64(low) / 1e6, ToMs: float64(high) / 1e6, Calls: 1})
		}
		var out strings.Builder
		writeHistogram(&out, buckets)
		rows := strings.Split(strings.Trim(out.String(), "\n"), "\n")
		left := calls
		for _, row := range rows {
			cells := strings.Fields(row)
			from, err := time.ParseDuration(cells[0])
			check(t, err)
			to, err := time.ParseDuration(cells[2])
			check(t, err)
			n, err := strconv.Atoi(cells[3])
			check(t, err)
			// The bounds are rounded to three digits.
			if n > len(left) || (n > 0) != (len(cells) == 5) || n > 0 && (left[0] < from-from/199 || left[n-1] > to+to/199) {
				t.Fatalf("the row %q is wrong for %v:%s", row, calls, &out)
			}
			left = left[n:]
		}
		if len(left) > 0 || len(rows) > 12 {
			t.Fatalf("want all of %v in at most 12 rows:%s", calls, &out)
		}
	}
}
