package engine

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/store"
	"github.com/probe/probe/internal/view"
)

// attached is a minute's attach to a process whose requests each took some milliseconds.
type attached struct {
	run, host       string
	pid, second, ms int
}

func (a attached) flush(start time.Time) *store.Flush {
	f := shopMinute(a.host, start.Add(time.Duration(a.second)*time.Second), 500, time.Duration(a.ms)*time.Millisecond)
	p := f.Periods[0].Profile
	p.Frames, p.Stacks, p.Waits = append(p.Frames, callgraph.Frame{Function: "net/http.serverHandler.ServeHTTP"}), [][]int32{{2, 0}, {2, 0, 1}}, nil
	m := &f.Measurement
	m.Key, m.Kind, m.Run, m.PID = fmt.Sprint(a), "attach", a.run, a.pid
	return f
}

func TestSiblingsAreOneMeasurement(t *testing.T) {
	t.Parallel()
	for name, first := range map[string][]attached{
		"a host's clock is ahead":   {{"r", "a", 1, 0, 10}, {"r", "b", 1, 90, 20}},
		"attached one by one":       {{"", "a", 1, 0, 10}, {"", "a", 2, 40, 20}},
		"an older agent among them": {{"r", "a", 1, 0, 10}, {"", "b", 1, 1, 20}, {"", "b", 2, 2, 20}},
	} {
		t.Run(name, func(t *testing.T) {
			e, start := newColony(t, nil), time.Now().Add(-10*time.Minute)
			attach := func(suffix string, later, factor int) {
				var flushes []*store.Flush
				for _, a := range first {
					if a.second, a.ms = a.second+later, a.ms*factor; a.run != "" {
						a.run += suffix
					}
					flushes = append(flushes, a.flush(start))
				}
				receive(t, e, flushes...)
			}
			anomalies := func() int {
				r, err := api.Investigate.On(t.Context(), e, api.AskRequest{Selection: api.Selection{Service: "shop"}, Question: "why is checkout slow?"})
				if err != nil {
					t.Fatal(err)
				}
				return len(r.PerformanceAnomalies) + len(r.FunctionAnomalies)
			}

			attach("1", 0, 1)
			if r, err := api.CompareMeasurements.On(t.Context(), e, api.DiffRequest{}); err == nil || !strings.Contains(err.Error(), "and 1 are stored") {
				t.Errorf("after one attach, diff gives %+v, %v", r, err)
			}
			if n := anomalies(); n > 0 {
				t.Errorf("one attach has %d anomalies", n)
			}
			// This overlaps the last one, by the clock of the host that is ahead.
			attach("2", 120, 1)
			if r, err := api.CompareMeasurements.On(t.Context(), e, api.DiffRequest{}); err != nil || len(r.Means)+len(r.Regressions)+len(r.Improvements) > 0 {
				t.Errorf("with nothing changed, diff gives %+v, %v", r, err)
			}
			if n := anomalies(); n > 0 {
				t.Errorf("with nothing changed, there are %d anomalies", n)
			}
			attach("3", 300, 3)
			r, err := api.CompareMeasurements.On(t.Context(), e, api.DiffRequest{})
			if err != nil || len(r.Means) != 1 {
				t.Fatalf("with all slower, diff gives %+v, %v", r, err)
			}
			var mean float64
			for _, a := range first {
				mean += float64(a.ms) / float64(len(first))
			}
			wantFigure(t, "the old mean", &r.Means[0].OldMeanMs, api.InMillis(time.Duration(mean*1e6)))
			wantFigure(t, "the new mean", &r.Means[0].NewMeanMs, api.InMillis(time.Duration(3*mean*1e6)))
			if n := anomalies(); n != 2 {
				t.Errorf("with all slower, there are %d anomalies, want the endpoint and the function", n)
			}
		})
	}
}

func TestSiblingThatWasNotMeasuredBeforeHasNoBaseline(t *testing.T) {
	t.Parallel()
	for name, started := range map[string]time.Duration{"sibling": -time.Hour, "successor": 90 * time.Second} {
		e, start := newColony(t, nil), time.Now().Add(-10*time.Minute)
		second := attached{"", "a", 2, 120, 20}.flush(start)
		second.Measurement.Started = start.Add(started)
		receive(t, e, attached{"", "a", 1, 0, 10}.flush(start), second)
		r, err := api.Investigate.On(t.Context(), e, api.AskRequest{Selection: api.Selection{Service: "shop"}, Question: "why is checkout slow?"})
		if err != nil || strings.Contains(r.Recommendation, "rose from") != (name == "successor") {
			t.Errorf("of a %s, ask says %+v, %v", name, r, err)
		}
		d, err := api.CompareMeasurements.On(t.Context(), e, api.DiffRequest{})
		if err != nil || strings.Contains(fmt.Sprint(d.Warnings), "different processes") != (name == "sibling") {
			t.Errorf("of a %s, diff says %+v, %v", name, d, err)
		}
	}
}

func TestAttachBesideAWatchIsComparedWithWhatCameBefore(t *testing.T) {
	t.Parallel()
	e, start := newColony(t, nil), time.Now().Add(-10*time.Minute)
	var flushes []*store.Flush
	for minute, ms := range []time.Duration{10, 10, 40, 90} {
		flushes = append(flushes, shopMinute("a", start.Add(time.Duration(minute)*time.Minute), 500, ms*time.Millisecond))
	}
	attach := attached{"", "a", 7, 120, 40}.flush(start)
	attach.Measurement.From, attach.Periods[0].Traffic = attach.Measurement.From.Add(-time.Millisecond), nil
	flushes[3].Measurement.Key, flushes[3].Measurement.From = flushes[0].Measurement.Key, start
	flushes[1].Measurement, flushes[2].Measurement = flushes[3].Measurement, flushes[3].Measurement
	for i, f := range flushes {
		f.Sequence = int64(i + 1)
	}
	receive(t, e, append(flushes, attach)...)
	r, err := api.CompareMeasurements.On(t.Context(), e, api.DiffRequest{})
	if err != nil || len(r.Means) != 1 || r.Means[0] != (api.UnitChange{Per: shopRoute, OldMeanMs: 10, NewMeanMs: 40}) {
		t.Errorf("got %+v, %v; want a mean from 10 to 40 ms", r, err)
	}
}

func TestOverlappingAttachesInflateNothing(t *testing.T) {
	t.Parallel()
	figures := func(seconds ...int) string {
		e, start := newColony(t, nil), time.Now().Add(-10*time.Minute)
		var flushes []*store.Flush
		for _, second := range seconds {
			flushes = append(flushes, attached{"", "a", 1, second, 10}.flush(start))
		}
		receive(t, e, flushes...)
		r, err := api.GetFunctionLatency.On(t.Context(), e, api.LatencyRequest{Selection: api.Selection{Service: "shop"}, Function: "main.checkout"})
		if err != nil {
			t.Fatal(err)
		}
		var atOnce float64
		err = e.views.Read(t.Context(), access.Unrestricted, api.Selection{Service: "shop"}, &api.Notes{}, func(v *view.View) error {
			p, _, err := v.Measured()
			if err == nil {
				atOnce = float64(p.Samples[0].Nanos.Total()) / float64(p.Measured)
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
		return fmt.Sprintf("%d calls, %v a minute, %.4f goroutines at once", *r.TotalCalls, *r.CallsPerMinute, atOnce)
	}
	if got, want := figures(0, 6, 12, 30, 60), figures(0, 60); got != want {
		t.Errorf("with three attaches across two there are %s, and without them %s", got, want)
	}
}
