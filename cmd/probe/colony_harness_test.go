package main

import (
	"crypto/sha256"
	"fmt"
	"net/url"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/fixture"
)

const agentToken = "the-token-of-every-agent"

// colonyAccess lets agentToken report everything, and readerToken read checkout.
var colonyAccess = fmt.Sprintf(`
access:
  tokens: [{name: agents, sha256: %x}, {name: reader, sha256: %x}]
  grants: [{tokens: agents, report: "*"}, {tokens: reader, read: checkout}]
`, sha256.Sum256([]byte(agentToken)), sha256.Sum256([]byte(readerToken)))

// briefWatch has a daemon do in seconds what takes it minutes by default: flush several
// times, and take some CPU samples of a service that is almost idle.
const briefWatch = "serve.flush_interval: 4s\nserve.hz: 49\n"

// fleet is a colony and three agents, each in a network namespace:
//
//	web runs frontend, which calls
//	api's checkout, which calls
//	pay's payment. pay runs a second frontend.
type fleet struct {
	hub         *fixture.Host
	hosts       map[string]*fixture.Host
	colony      *served
	certificate string
	agents      map[string]*served
	// programs are by service and host, as "frontend@web".
	programs map[string]*fixture.Program
}

// fleetReport is what a program of testdata/fleet has counted.
type fleetReport struct {
	Requests map[string]int64
	Screened int64
}

// startFleet returns once the colony has all agents' functions. The load has not begun.
// The colony is on ClickHouse, if that is not nil.
func startFleet(t *testing.T, clickHouse *fixture.ClickHouse) *fleet {
	t.Helper()
	fixture.NeedKernel(t)
	hub, hosts := fixture.StartNetwork(t, 3)
	f := &fleet{
		hub: hub, hosts: map[string]*fixture.Host{"web": hosts[0], "api": hosts[1], "pay": hosts[2]},
		agents: map[string]*served{}, programs: map[string]*fixture.Program{},
	}
	certificate, key := fixture.Certificate(t, hub.IP)
	f.certificate = certificate
	settings := colonyAccess +
		fmt.Sprintf("serve: {listen: '%s:7070', host_name: hub, tls: {certificate: %s, key: %s}}\n", hub.IP, certificate, key)
	if clickHouse != nil {
		address, err := url.Parse(clickHouse.URL)
		check(t, err)
		hub.Relay(address.Host)
		settings += "store.clickhouse: " + clickHouse.URL
	}
	f.colony = shellOn(t, hub).servesWith(t, settings)

	watches := map[string][]string{}
	start := func(service, host, port string, args ...string) {
		args = append([]string{"nice", "-n", "-15", built(t, "fleet/"+service, fixture.Default), "-listen", f.hosts[host].IP + ":" + port}, args...)
		p := fixture.StartCommand(t, f.hosts[host].Command(args...))
		f.programs[service+"@"+host], watches[host] = p, append(watches[host], "--watch", strconv.Itoa(p.PID))
	}
	start("payment", "pay", "81", "-screening", "200ms", "-otlp-grpc", "127.0.0.1:4317")
	for _, host := range []string{"web", "pay"} {
		start("frontend", host, "80", "-otlp-http", "127.0.0.1:4318", "-load", "4", "-for", "10m")
	}
	start("checkout", "api", "80", "-otlp-grpc", "127.0.0.1:4317", "-payment", f.programs["payment@pay"].Greeting, "-stock", f.programs["frontend@web"].Greeting)
	for name, host := range f.hosts {
		// An agent does the same whatever the colony's store is, so one fleet checks them for races.
		sh := shellOn(t, host)
		sh.unchecked = clickHouse != nil
		f.agents[name] = sh.servesWith(t, briefWatch+fmt.Sprintf("serve.host_name: %s\ncolony.ca_file: %s\n", name, certificate),
			append(watches[name], "--colony", f.colony.url, "--otlp-http", "127.0.0.1:4318", "--otlp-grpc", "127.0.0.1:4317")...)
	}
	f.awaitAgents(t)
	return f
}

func shellOn(t *testing.T, host *fixture.Host) shell {
	t.Helper()
	sh := newShell(t).with("PROBE_TOKEN=" + agentToken)
	sh.through = host.CommandPrefix()
	return sh
}

func (s shell) servesWith(t *testing.T, settings string, args ...string) *served {
	t.Helper()
	check(t, os.WriteFile(s.path("daemon.yaml"), []byte(settings), 0o600))
	return s.serves(t, append(args, "--config", "daemon.yaml")...)
}

// onThisHost returns a shell on the same store, outside any namespace.
func (s shell) onThisHost() shell {
	s.through = nil
	return s
}

func (f *fleet) awaitAgents(t *testing.T) {
	t.Helper()
	root := f.colony.as(t, 0)
	fixture.Eventually(t, "every agent has called and reported its functions", func() bool {
		reply, ok := attempt[api.ServicesReply](t, root, "services")
		instances := 0
		for _, s := range reply.Services {
			instances += len(s.Hosts) * min(s.Functions, 1)
		}
		return ok && instances == len(f.programs) && reply.Warnings == nil
	})
}

// attempt is ask for a command that may fail, and logs nothing.
func attempt[R any](t *testing.T, s shell, args ...string) (reply R, ok bool) {
	t.Helper()
	j := s.start(t, nil, append([]string{"--json"}, args...)...)
	if <-j.done; !j.cmd.ProcessState.Success() {
		return reply, false
	}
	return decode[R](t, j), true
}

// tell sends a line to the frontends, which make the load.
func (f *fleet) tell(t *testing.T, line string) {
	t.Helper()
	for name, p := range f.programs {
		if strings.HasPrefix(name, "frontend@") {
			p.Ask(t, line, nil)
		}
	}
}

func (f *fleet) startLoad(t *testing.T) {
	t.Helper()
	f.tell(t, "checkout "+f.programs["checkout@api"].Greeting)
}

// requests returns how many a program has completed on a route, by its own count.
func (f *fleet) requests(t *testing.T, program, route string) int64 {
	t.Helper()
	var report fleetReport
	f.programs[program].Ask(t, "", &report)
	return report.Requests[route]
}

// awaitCharges waits until payment has served so many more.
func (f *fleet) awaitCharges(t *testing.T, more int64) {
	t.Helper()
	want := f.requests(t, "payment@pay", "POST /charge") + more
	fixture.Eventually(t, "payment is called", func() bool { return f.requests(t, "payment@pay", "POST /charge") >= want })
}

// killed ends a daemon with SIGKILL, and returns the function that starts it again.
func (d *served) killed(t *testing.T) (restart func() *served) {
	t.Helper()
	check(t, d.cmd.Process.Signal(syscall.SIGKILL))
	<-d.done
	return func() *served { return d.own.serves(t, d.cmd.Args[len(d.own.through)+2:]...) }
}

func endpointNamed(t *testing.T, r api.EndpointsReply, name string) api.Endpoint {
	t.Helper()
	for _, e := range r.Endpoints {
		if e.Endpoint == name && e.TotalCalls != nil {
			return e
		}
	}
	t.Fatalf("%s was not counted in %+v", name, r)
	return api.Endpoint{}
}
