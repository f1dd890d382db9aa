package main

import (
	"encoding/json"
	"fmt"
	"net/url"
	"testing"

	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/fixture"
)

func TestPageTakesAdviceByItsPartsAndFailuresByTheirCodes(t *testing.T) {
	fixture.Slow(t)
	t.Parallel()
	ui, b := shellWithHistory(t).startUI(t), fixture.StartBrowser(t)
	b.Open(ui.url + "/#/function?name=" + url.QueryEscape("main.handle"+hostile) + "&token=" + ui.token)
	b.AwaitText(".advice a", "the page of main.pay"+hostile)
	b.Click(`document.querySelector(".advice a")`)
	b.AwaitText("h1", "main.pay"+hostile)

	// The link to a trace leads to its button, and places no probe.
	b.Open(ui.url + "/#/function?name=main.unused&at=trace")
	b.AwaitText(".advice a", "the flame graph")
	b.Await("document.activeElement.id + ': ' + document.activeElement.textContent", "trace: Trace live")
	if sessions := call(t, ui, api.ListSessions, `{"status":"all"}`).Sessions; len(sessions) > 0 {
		t.Errorf("the link started %+v", sessions)
	}

	b.Open(ui.url + "/#/function?name=main.absent")
	b.AwaitText("[role=alert] strong", "There is no such function")
	b.Click(`document.querySelector("[role=alert] .link")`)
	b.Await("document.activeElement.id", "search")

	// A link is written as [text](address), a button as [text], and code in braces.
	const show = `import("./static/advice.js").then(({said}) => said(%s, %s).map((piece) => ({
		A: "[" + piece.textContent + "](" + piece.hash?.replace(/service=shop[^&]*/, "SHOP") + ")", BUTTON: "[" + piece.textContent + "]", CODE: "{" + piece.textContent + "}",
	})[piece.tagName] ?? piece).join(""))`
	for want, message := range map[string]advice.Text{
		"See [the page of b.F](#/function?service=pay&name=a.io%2Fb.F).":               advice.Textf("see %v", advice.Context("a.io/b.F").About("pay")),
		"Time it with [a live trace of main.f](#/function?SHOP&name=main.f&at=trace).": advice.Textf("Time it with %v.", advice.TraceCallees("main.f")),
		"Use [the search] or [the flame graph](#/flame?SHOP).":                         advice.Textf("Use %v%v.", advice.Search, advice.Optional(" or %v", advice.FlameGraph)),
		"[the list of services](#/services?SHOP) has the hosts.":                       advice.Textf("%v has the hosts", advice.Services),
		"Run {sudo probe attach PID} first.":                                           advice.Textf("run %v%v first", advice.Attach, advice.Optional(" or %v", advice.Index(""))),
		"See {sudo probe trace PID 'a`b' --args} and {go tool pprof}.":                 advice.Textf("See %v and `go tool pprof`.", advice.TraceArgs("a`b")),
		"Choose a later window of time, or the host menu.":                             advice.Textf("choose %v%v%v", advice.Optional("a later %v, or ", advice.Since), advice.Host, advice.Optional(" or %v", advice.Build)),
		"Samples were lost; leave out {--callees}, or use {--db}.":                     advice.Textf("samples were lost%v; %v, or use %v", advice.Optional("; lower %v", advice.Hz), advice.NoCallees, advice.DB),
		"It returned {probe context x} <a href=x>\ufffd; see [the search].":            advice.Textf("it returned %s; see %v", "`probe context x` <a href=x>\u202e", advice.Search),
	} {
		var notes api.Notes
		words, err := json.Marshal(notes.Say(message))
		check(t, err)
		reply, err := json.Marshal(notes)
		check(t, err)
		b.Expect(fmt.Sprintf(show, reply, words), want)
	}

	b.Open(ui.url + "/#/overview?service=absent")
	b.AwaitText("[role=alert] strong", "There is no such service")
	b.Click(`document.querySelector("[role=alert] a")`)
	b.AwaitText("tbody", "shop"+hostile)
	b.Expect(`typeof window.pwned`, "undefined")
}
