package main

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/fixture"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/store"
	"github.com/probe/probe/internal/store/duckdb"
)

// hostile ends every name in the store that storeHistory makes.
const hostile = `<img src=x onerror="window.pwned=1">'";&amp;#?=</script>`

var noon = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

func shellWithHistory(t *testing.T) shell {
	return shellWithStore(t, "history", func(sh shell) { storeHistory(t, sh.db) })
}

// storeHistory stores two builds, measured for ten minutes each and an hour apart.
// In the second, a request spends 150 ms in main.pay and not 50, and 50 ms in
// main.scan in both. main.scan has more callees than one reply holds.
func storeHistory(t *testing.T, path string) {
	const requests, leaves, ms = 600, 5000, time.Millisecond
	handler, pay, scan, endpoint := "main.handle"+hostile, "main.pay"+hostile, "main.scan\n"+hostile, "GET /"+hostile
	check(t, duckdb.New(duckdb.Options{Path: path}).Write(t.Context(), func(tx store.Writer) error {
		for i, paying := range []time.Duration{50 * ms, 150 * ms} {
			from, build := noon.Add(time.Duration(i)*time.Hour), static.Build{ID: fmt.Sprint("build", i, hostile)}
			check(t, errors.Join(tx.PutService("shop"+hostile, build, from), tx.PutIndex(&static.Index{Build: build, Functions: []static.Function{
				{Name: handler, Package: "main", File: hostile}, {Name: pay, Package: "main", File: hostile}, {Name: scan, Package: "main"}, {Name: "main.unused", Package: "main"},
			}, Routes: []static.Route{{Method: "GET", Pattern: "/unused", Handler: 3}}})))
			m := store.Measurement{Key: build.ID, Service: "shop" + hostile, BuildID: build.ID, Kind: "attach", From: from, To: from.Add(10 * time.Minute)}
			var b callgraph.Builder
			b.Cover(from, from.Add(10*time.Minute), 10*time.Minute)
			add := func(state callgraph.State, d time.Duration, names ...string) {
				var frames []int32
				for _, name := range append([]string{"net/http.(*conn).serve", "net/http.serverHandler.ServeHTTP", handler}, names...) {
					frames = append(frames, b.Frame(callgraph.Frame{Function: name, File: hostile}))
				}
				s := callgraph.Sample{Stack: b.Stack(frames), State: state, Count: int64(d / ms), Label: callgraph.Label{Endpoint: endpoint}}
				for fold := range s.Nanos {
					s.Nanos[fold] = int64(d) / callgraph.NumFolds
				}
				b.Add(s)
			}
			add(callgraph.State(hostile), requests*paying, pay)
			for leaf := range leaves {
				add(callgraph.Running, requests*50*ms/leaves, scan, fmt.Sprint("lib.group", leaf%100), fmt.Sprint("lib.leaf", leaf))
			}
			periods := []store.Period{{Profile: b.Profile()}}
			for half := range time.Duration(2) {
				latency, start := paying+50*ms, from.Add(half*5*time.Minute)
				periods = append(periods, store.Period{Traffic: &callgraph.Traffic{From: start, To: start.Add(5 * time.Minute), Measured: 5 * time.Minute, Endpoints: []callgraph.Endpoint{
					{Name: endpoint, Handler: handler, Latency: callgraph.Histogram{callgraph.BucketOf(latency): requests / 2}, Total: latency * requests / 2, Max: latency},
				}}})
			}
			_, err := tx.AddFlushes([]*store.Flush{{Measurement: m, Build: build, Sequence: 1, Periods: periods}})
			check(t, err)
		}
		return nil
	}))
}

func TestViewsShowAStoredHistoryAsText(t *testing.T) {
	fixture.Slow(t)
	fixture.Slow(t)
	t.Parallel()
	sh := shellWithHistory(t)
	ui, b := sh.startUI(t), fixture.StartBrowser(t)
	// shows also checks that no name became an element, or pushed the page aside.
	shows := func(selector, text string) {
		t.Helper()
		b.AwaitText(selector, text)
		b.Expect(`typeof window.pwned + document.querySelectorAll("main img, main script, [onerror]").length`, "undefined0")
		b.Await("document.documentElement.scrollWidth <= innerWidth", true)
	}
	b.Resize(400)
	b.Open(ui.url + "/#/overview?since=2026-03-01T11:00:00Z&token=" + ui.token)
	shows("#series", "p95 rose from 99.6 ms to 199 ms")
	shows("#endpoints tbody tr", "GET /"+hostile+"100% slower")
	b.TabTo(".chart")
	b.Press("ArrowLeft")
	shows(".readout", "p95199 ms")
	b.Press("ArrowLeft", "ArrowLeft")
	shows(".readout", "p9599.6 ms")
	if points := call(t, ui, api.GetEndpointHistory, `{"since":"2026-03-01T11:00:00Z"}`).Points; len(points) != 4 || !points[2].AfterGap || points[1].AfterGap {
		t.Errorf("want two points, a gap and two more: %+v", points)
	}

	b.Press("/")
	b.Type("pay")
	shows(".results li", "main.pay"+hostile)
	b.Press("ArrowDown", "Enter")
	shows("h1", "main.pay"+hostile)
	shows("#calls .callers", "main.handle"+hostile+"100%")
	shows("#latency", "It was not timed")
	b.TabTo(".callers a")
	b.Press("Enter")
	shows("#calls .callees", "main.pay"+hostile+"75%")
	shows("#calls .callees", "main.scan\ufffd"+hostile+"25%")
	b.Open(ui.url + "/#/function?name=main.unused")
	shows("#calls", "not seen in any sample")
	b.Expect(`/\b0(%| ms)/.test(document.querySelector("main").innerText)`, false)
	b.Open(ui.url + "/#/services")
	shows("tbody", "shop"+hostile)

	b.Resize(1200)
	b.Open(ui.url + "/#/flame?until=2026-03-01T12:30:00Z&endpoint=" + url.QueryEscape("GET /"+hostile))
	shows("#details", "all60 s")
	b.Open(ui.url + "/#/flame?type=diff")
	shows("#shifts tbody tr", "main.pay"+hostile+"+100 ms")
	shows("#flame .up.shade3 title", "+60 s (+100%) from 60 s")
	b.TabTo("#flame")
	b.Press("ArrowDown", "ArrowDown", "ArrowDown", "ArrowDown")
	shows("#details", "main.pay"+hostile)
	b.Press("o")
	shows("h1", "main.pay"+hostile)

	// A group has 50 leaves, and the first reply has room for fewer than 40 of each.
	b.Open(ui.url + "/#/flame")
	shows("#details", "all120 s")
	const drawnLeaves = `document.querySelectorAll('#flame g[name*="leaf"]').length`
	cut := call(t, ui, api.GetFlameGraph, "")
	// The same period is answered from memory, but only for the same question.
	period := fmt.Sprintf(`{"since":%q,"until":%q,`, cut.From.Format(time.RFC3339Nano), cut.To.Format(time.RFC3339Nano))
	again, paying := call(t, ui, api.GetFlameGraph, period+`"zoom":""}`), call(t, ui, api.GetFlameGraph, period+`"focus":"main.pay`+strings.ReplaceAll(hostile, `"`, `\"`)+`"}`)
	if again.Boxes[0] != cut.Boxes[0] || again.Period != cut.Period || paying.Boxes[0].Nanos != int64(90*time.Second) {
		t.Errorf("the root was %+v, then %+v, and %+v with a focus", cut.Boxes[0], again.Boxes[0], paying.Boxes[0])
	}
	var group string
	for _, box := range cut.Boxes {
		if cut.Symbols[box.Symbol].Kind == "omitted" && box.Depth == 6 {
			break
		} else if box.Depth == 5 {
			group = box.ID
		}
	}
	b.Eval(`location.hash += "&zoom=` + group + `"`)
	b.Await(drawnLeaves, 50)
	b.Reload()
	b.Await(drawnLeaves, 50)
	b.TabTo("#flame")
	b.Press("ArrowUp", "Enter")
	b.Await(`document.querySelectorAll('#flame g[name*="group"]').length`, 100)

	const dark = `parseInt(getComputedStyle(document.documentElement).backgroundColor.slice(4)) < 128`
	b.PreferScheme("dark")
	b.Await(dark, true)
	b.TabTo("#theme")
	b.Press("Enter")
	b.Reload()
	b.Await(dark, false)
}
