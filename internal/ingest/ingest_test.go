package ingest

import (
	"fmt"
	"testing"
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/endpoint"
	"github.com/probe/probe/internal/store"
)

func TestNamesAreBoundedUntilTheyAreForgotten(t *testing.T) {
	var limit nameLimit
	now := time.Now()
	// named returns what a route is called in a flush's traffic, samples and links.
	named := func(route string) [3]string {
		f := &store.Flush{Measurement: store.Measurement{Service: "shop"}, Links: make([]callgraph.Link, 1), Periods: []store.Period{{
			Traffic: &callgraph.Traffic{Endpoints: make([]callgraph.Endpoint, 1)}, Profile: &callgraph.Profile{Samples: make([]callgraph.Sample, 1)},
		}}}
		names := [3]*string{&f.Periods[0].Traffic.Endpoints[0].Name, &f.Periods[0].Profile.Samples[0].Endpoint, &f.Links[0].Endpoint}
		*names[0], *names[1], *names[2] = route, route, route
		if err := limit.apply(f, now); err != nil {
			t.Fatal(err)
		}
		return [3]string{f.Periods[0].Traffic.Endpoints[0].Name, *names[1], *names[2]}
	}
	for i := range maxEndpointsOfService {
		named(fmt.Sprint("GET /", i))
	}
	for i := 1; i < maxReportedServices; i++ {
		if err := limit.admit(fmt.Sprint(i), now); err != nil {
			t.Fatal(err)
		}
	}
	if got := named("GET /new"); got != [3]string{endpoint.Other, endpoint.Other, endpoint.Other} || limit.admit("new", now) == nil {
		t.Errorf("past the limits, a route is called %q, or a service is admitted", got)
	}
	now = now.Add(forgetNamesAfter + time.Minute)
	if got := named("GET /new"); got != [3]string{"GET /new", "GET /new", "GET /new"} || limit.admit("new", now) != nil {
		t.Errorf("a day later, a route is called %q, or a service is refused", got)
	}
}

func TestAnInnerPidMatchesOnlyWhereNothingSaysOtherwise(t *testing.T) {
	watched := []watchedProcess{
		{service: "cart", executable: "app", host: "cart-0", container: "aa11", pid: 500, innerPID: 1},
		{service: "mail", executable: "app", host: "mail-0", container: "bb22", pid: 600, innerPID: 1},
		{service: "till", executable: "till", container: "cc33", pid: 700, innerPID: 7},
	}
	for sender, want := range map[spanSender]serviceMatch{
		{executable: "/app", pid: 600}:                       {"mail", true},
		{executable: "app", pid: 1, container: "aa"}:         {"cart", true},
		{executable: "app", pid: 1, host: "mail-0.cluster"}:  {"mail", true},
		{executable: "/bin/till", pid: 7, host: "somewhere"}: {"till", false},
		{executable: "app", pid: 1}:                          {},
		{executable: "app", pid: 1, host: "other-0"}:         {},
		{executable: "till", pid: 7, container: "dd44"}:      {},
		{executable: "other", pid: 7}:                        {},
	} {
		if got := sender.matchProcess(watched); got != want {
			t.Errorf("%+v matches %+v, want %+v", sender, got, want)
		}
	}
}
