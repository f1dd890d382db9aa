package main

import (
	"fmt"
	"net/url"
	"os"
	"testing"
	"time"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/fixture"
)

// agesOf spells the time since some moment in several ways, to within a few minutes.
func agesOf(moment time.Time) []string {
	age := time.Since(moment)
	return []string{
		fmt.Sprintf("%.0fmin", age.Minutes()), fmt.Sprintf("%.3fd", age.Hours()/24), fmt.Sprintf("%.4fw", age.Hours()/168),
		fmt.Sprintf("%d hours and %d minutes ago", age/time.Hour, age%time.Hour/time.Minute),
	}
}

// betweenBuilds is a time at which storeHistory has measured one build and not yet the other.
var betweenBuilds = noon.Add(30 * time.Minute)

func TestEveryEntranceReadsTheSameTimes(t *testing.T) {
	t.Parallel()
	sh := shellWithHistory(t).with("TZ=UTC")
	// A flag that is read gets as far as the missing process.
	for _, text := range []string{"1min", "1d", "1.5d", "1w", "1h30m", "2 hours"} {
		check(t, os.WriteFile(sh.path("window.yaml"), []byte("colony.discovery.call_graph.contribution_window: "+text), 0o600))
		j := sh.start(t, nil, "attach", noSuchPID, "--duration", text, "--config", "window.yaml").exits(t, 1)
		contains(t, j.stderr.String(), noSuchPID)
	}
	sh.refuses(t, 2, []string{"trace", noSuchPID, "f", "--min-duration", "10"}, "--min-duration", "no unit", "15m")

	afterAll := agesOf(noon.Add(2 * time.Hour))
	for i, age := range agesOf(betweenBuilds) {
		for since, measured := range map[string]bool{age: true, afterAll[i]: false} {
			if r := ask[api.ContextReply](t, sh, "context", "main.handle"+hostile, "--since", since); (r.Samples > 0) != measured {
				t.Errorf("--since %q has %d samples", since, r.Samples)
			}
		}
	}
	diff := ask[api.DiffReply](t, sh, "diff", "2026-03-01 11:00..12:30", agesOf(betweenBuilds)[3]+"..now")
	if diff.Old.BuildID != "build0"+hostile || diff.BuildID != "build1"+hostile {
		t.Errorf("diff compared %s with %s", diff.Old.BuildID, diff.BuildID)
	}

	// By default the present would be both halves of the second build's traffic.
	for _, c := range []struct {
		question string
		requests int64
	}{{"what is slow?", 600}, {"what is slow since 2026-03-01 13:05?", 300}, {"what is slow since 2020-01-01?", 600}} {
		r := ask[api.AskReply](t, sh, "ask", c.question)
		if r.Endpoint == nil || r.Endpoint.TotalCalls == nil || *r.Endpoint.TotalCalls != c.requests || len(r.Keywords) > 0 {
			t.Errorf("%q: the keywords are %q, and the endpoint %+v", c.question, r.Keywords, r.Endpoint)
		}
	}
}

func TestPageReadsTimesAsTheCommandsDo(t *testing.T) {
	t.Parallel()
	sh := shellWithHistory(t)
	ui, b := sh.startUI(t), fixture.StartBrowser(t)
	for _, until := range agesOf(betweenBuilds) {
		b.Open(ui.url + "/#/services?token=" + ui.token)
		b.AwaitText("tbody", "shop")
		b.Open(ui.url + "/#/flame?until=" + url.QueryEscape(until))
		b.AwaitText("#details", "all60 s")
		b.Await(fmt.Sprintf(`Math.abs(Date.parse(document.querySelector("#until").value) - %d) < 600e3`, betweenBuilds.UnixMilli()), true)
	}
	b.Open(ui.url + "/#/flame?since=Christmas")
	b.AwaitText(".failure", `"Christmas" is not a time; write it like 15m`)
}
