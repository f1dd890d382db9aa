package bench

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/fixture"
	"github.com/probe/probe/internal/store"
	"github.com/probe/probe/internal/store/clickhouse"
	"github.com/probe/probe/internal/store/duckdb"
)

const (
	// idleFor is how long a colony holds a poll, so each agent renews one.
	idleFor                      = 25 * time.Second
	saturateFor, saturatePeerFor = 15 * time.Second, 5 * time.Second
	// Only the end of the day is sent through the colony: so many minutes of the queried
	// service, and so many of the others. No filling may take longer than fillLimit.
	queriedMinutes, otherMinutes = 30, 3
	fillLimit                    = 10 * time.Minute
	// A query runs five times. Once queryFor has passed, it stops after the first or the third.
	queryFor = 5 * time.Second
)

// colonyRun is what the steps of BenchmarkColony share.
type colonyRun struct {
	scale      float64
	fleet      *fleet
	clickHouse *fixture.ClickHouse
	// figures holds what each step has reported, for the ratios of later ones.
	figures map[string]float64
}

// BenchmarkColony has 200 simulated agents, as ten services of twenty hosts, report
// variants of a real flush to a colony on ClickHouse, and then queries a day of them.
// The peer for ingest is the same colony on its DuckDB file. Each step needs those before it.
//
// $PROBE_BENCH_SCALE, such as 0.05, multiplies the day and the time of each step.
// That includes the real flush's minute, so only figures at 1 are true to life.
func BenchmarkColony(b *testing.B) {
	fixture.NeedKernel(b)
	r := &colonyRun{scale: must(strconv.ParseFloat(cmp.Or(os.Getenv("PROBE_BENCH_SCALE"), "1"), 64)), figures: map[string]float64{}}
	p := buildProbe(b)
	r.clickHouse = fixture.StartClickHouse(b)
	step := func(name string, fn func(b *testing.B)) {
		done := false
		ok := b.Run(name, func(b *testing.B) {
			// What a step has changed cannot be undone for a second round.
			if !done {
				done = true
				fn(b)
			}
		})
		if !ok {
			b.FailNow()
		} else if !done {
			b.Skipf("the later steps need %q", name)
		}
	}

	var t *template
	step("payload", func(b *testing.B) {
		t = record(b, p.fresh(b), min(max(r.scaled(time.Minute), 10*time.Second), time.Minute))
		describe(b, t)
	})
	minutes := max(int(r.scale*minutesInDay), 2*queriedMinutes)
	peer := newFleet(b, p, t, minutes, "")
	disconnect := peer.connect(b, peer.address)
	step("duckdb", func(b *testing.B) { r.saturate(b, peer, saturatePeerFor) })
	disconnect()
	stop(b, peer.daemon)
	must(0, duckdb.New(duckdb.Options{Path: peer.probe.db}).Read(b.Context(), func(tx store.Reader) error { peer.check(b, tx); return nil }))

	f := newFleet(b, p, t, minutes, "store.clickhouse: "+r.clickHouse.URL)
	r.fleet = f
	alone := memoryMB(f.daemon.Process.Pid, "RssAnon")
	address, wire := relay(b, f.address)
	disconnect = f.connect(b, address)
	step("idle", func(b *testing.B) { r.idle(b, alone, wire) })
	step("paced", func(b *testing.B) { r.pace(b, wire) })
	disconnect()
	disconnect = f.connect(b, f.address)
	step("saturated", func(b *testing.B) {
		r.saturate(b, f, saturateFor)
		r.compare(b, "duckdb", "flushes/s", "colony-ms/flush")
	})
	disconnect()

	// The colony is stopped where its own roll-up would disturb a step.
	stop(b, f.daemon)
	step("preload", r.preload)
	step("rollup", r.rollUp)
	f.start(b)
	step("backlog", r.backlog)
	stop(b, f.daemon)
	step("totals", r.check)
	step("disk", r.disk)

	f.start(b)
	disconnect = f.connect(b, f.address)
	since := f.hosts[0].measurement.From
	step("hour", func(b *testing.B) { r.query(b, f, api.Selection{}) })
	step("day", func(b *testing.B) { r.query(b, f, api.Selection{Since: since}) })
	step("day-of-host", func(b *testing.B) { r.query(b, f, api.Selection{Since: since, Host: f.hosts[7].Host()}) })
	disconnect()
}

func (r *colonyRun) scaled(d time.Duration) time.Duration { return time.Duration(r.scale * float64(d)) }

func (r *colonyRun) report(b *testing.B, value float64, unit string) {
	b.ReportMetric(value, unit)
	r.figures[b.Name()+" "+unit] = value
}

// compare reports a step's figures as multiples of the peer's.
func (r *colonyRun) compare(b *testing.B, peer string, units ...string) {
	for _, unit := range units {
		b.ReportMetric(r.figures[b.Name()+" "+unit]/r.figures["BenchmarkColony/"+peer+" "+unit], unit+"-of-duckdb")
	}
}

// describe reports the real flush, and the mean of its variants beside it.
func describe(b *testing.B, t *template) {
	frame, plain := encode(t.flush)
	b.ReportMetric(float64(t.flush.Rows()), "rows")
	b.ReportMetric(float64(plain), "json-bytes")
	b.ReportMetric(float64(len(frame)), "zstd-bytes")
	b.ReportMetric(100*float64(t.drawn)/float64(t.drawn+len(t.common)), "pct-new-stacks")
	b.ReportMetric(float64(len(t.index.Functions)), "functions")
	var rows, bytes int
	for host := range fleetHosts {
		f := *t.flush
		f.Periods = []store.Period{t.period(host, 0, time.Now())}
		frame, _ := encode(&f)
		rows, bytes = rows+f.Rows(), bytes+len(frame)
	}
	b.ReportMetric(float64(rows)/fleetHosts, "variant-rows")
	b.ReportMetric(float64(bytes)/fleetHosts, "variant-zstd-bytes")
}

// clickHousePID finds the server among this process's children.
func clickHousePID(b *testing.B) int {
	for _, name := range must(filepath.Glob("/proc/[0-9]*/stat")) {
		stat, _ := os.ReadFile(name) // it may have ended
		if f := strings.Fields(string(stat)); len(f) > 3 && strings.HasPrefix(f[1], "(clickhouse") && f[3] == strconv.Itoa(os.Getpid()) {
			return must(strconv.Atoi(f[0]))
		}
	}
	b.Fatal("ClickHouse does not run")
	return 0
}

// cpuSince returns a function that gives the milliseconds of CPU that the benchmark,
// the colony and ClickHouse have each used since this call.
func (r *colonyRun) cpuSince(b *testing.B, f *fleet) func() map[string]float64 {
	pids := map[string]int{"bench": os.Getpid()}
	if f.daemon.ProcessState == nil {
		pids["colony"] = f.daemon.Process.Pid
	}
	if f == r.fleet {
		pids["clickhouse"] = clickHousePID(b)
	}
	before := map[string]time.Duration{}
	for name, pid := range pids {
		before[name] = fixture.CPUTime(b, pid)
	}
	return func() map[string]float64 {
		spent := map[string]float64{}
		for name, pid := range pids {
			spent[name] = 1000 * (fixture.CPUTime(b, pid) - before[name]).Seconds()
		}
		return spent
	}
}

// ingest reports the rate and the cost of the flushes that send delivers.
func (r *colonyRun) ingest(b *testing.B, f *fleet, send func()) (flushes float64) {
	began, spent, earlier, earlierRows := time.Now(), r.cpuSince(b, f), f.flushes.Load(), f.rows.Load()
	send()
	took, flushes := time.Since(began).Seconds(), float64(f.flushes.Load()-earlier)
	r.report(b, flushes/took, "flushes/s")
	r.report(b, float64(f.rows.Load()-earlierRows)/took, "rows/s")
	for name, ms := range spent() {
		r.report(b, ms/flushes, name+"-ms/flush")
	}
	r.report(b, memoryMB(f.daemon.Process.Pid, "VmHWM"), "colony-peak-MB")
	return flushes
}

// idle measures agents that only poll. alone is the colony's memory without them.
func (r *colonyRun) idle(b *testing.B, alone float64, wire *counter) {
	length, spent, before := r.scaled(idleFor), r.cpuSince(b, r.fleet), wire.Load()
	time.Sleep(length)
	agentMinutes := fleetHosts * length.Minutes()
	r.report(b, spent()["colony"]/agentMinutes, "colony-ms/agent-minute")
	r.report(b, float64(wire.Load()-before)/agentMinutes, "wire-bytes/agent-minute")
	r.report(b, 1024*(memoryMB(r.fleet.daemon.Process.Pid, "RssAnon")-alone)/fleetHosts, "KB/agent")
}

// pace measures half a minute at the real rate: every other host sends a flush at its
// own time, on a new connection. The bytes include polls, HTTP and TLS, but not TCP or IP.
func (r *colonyRun) pace(b *testing.B, wire *counter) {
	before := wire.Load()
	flushes := r.ingest(b, r.fleet, func() {
		r.fleet.each(b, func(h *host) error {
			if h.number%2 == 0 {
				return nil
			}
			time.Sleep(r.scaled(time.Minute/2) * time.Duration(h.number) / fleetHosts)
			return h.deliver()
		})
	})
	r.report(b, float64(wire.Load()-before)/flushes*minutesInDay/1e6, "wire-MB/host-day")
}

// saturate has each agent send its next flush as soon as the colony has the last.
func (r *colonyRun) saturate(b *testing.B, f *fleet, length time.Duration) {
	end := time.Now().Add(r.scaled(length))
	r.ingest(b, f, func() {
		f.each(b, func(h *host) (err error) {
			for err == nil && time.Now().Before(end) && h.minute < f.minutes-queriedMinutes {
				err = h.deliver()
			}
			return err
		})
	})
}

// preload stores the queried service's day, except its last minutes. All 200 hosts' days
// would take hours on two cores.
func (r *colonyRun) preload(b *testing.B) {
	f := r.fleet
	spent, before := r.cpuSince(b, f), f.flushes.Load()
	f.preload(b, r.database(), f.hosts[:hostsPerService], f.minutes-queriedMinutes)
	for name, ms := range spent() {
		r.report(b, ms/float64(f.flushes.Load()-before), name+"-ms/flush")
	}
}

// backlog sends the end of the day in batches, as agents do after an outage. It also
// reports how many minutes each host then has in all.
func (r *colonyRun) backlog(b *testing.B) {
	f := r.fleet
	queried, others := f.hosts[:hostsPerService], f.hosts[hostsPerService:]
	var bytes int64
	flushes := r.ingest(b, f, func() { bytes = f.fill(b, queried, queriedMinutes) + f.fill(b, others, otherMinutes) })
	for name, hosts := range map[string][]*host{"queried": queried, "other": others} {
		var minutes int64
		for _, h := range hosts {
			minutes += h.sequence
		}
		r.report(b, float64(minutes)/float64(len(hosts)), "minutes/"+name+"-host")
	}
	r.report(b, float64(bytes)/flushes*minutesInDay/1e6, "zstd-MB/host-day")
}

func (r *colonyRun) database() *clickhouse.DB {
	return must(clickhouse.New(clickhouse.Options{URL: r.clickHouse.URL}))
}

func (r *colonyRun) number(b *testing.B, sql string) float64 {
	return must(strconv.ParseFloat(r.clickHouse.Query(b, sql), 64))
}

// retain rolls up and expires rows while the colony is stopped. A running colony would
// do so within seven minutes.
func (r *colonyRun) retain(b *testing.B) {
	must(0, r.database().Write(b.Context(), func(tx store.Writer) error { return tx.Retain(time.Now().Add(10*time.Minute), 30*24*time.Hour) }))
}

func (r *colonyRun) rollUp(b *testing.B) {
	const batchIDs = 300_000_000 << 10 // five minutes of the IDs of flushes
	waiting := r.number(b, fmt.Sprintf("SELECT count() FROM probe.flushes WHERE intDiv(flush, %[1]d) NOT IN (SELECT intDiv(batch, %[1]d) FROM probe.rollups)", batchIDs))
	spent := r.cpuSince(b, r.fleet)
	r.retain(b)
	r.report(b, spent()["clickhouse"]/max(waiting, 1), "clickhouse-ms/flush")
	r.report(b, memoryMB(clickHousePID(b), "VmHWM"), "clickhouse-peak-MB")
}

// check rolls up the rest, so the totals that it compares are read from the sums.
func (r *colonyRun) check(b *testing.B) {
	r.retain(b)
	must(0, r.database().Read(b.Context(), func(tx store.Reader) error { r.fleet.check(b, tx); return nil }))
}

// disk reports the active parts once merging has ceased. Raw rows grow with hosts,
// and sums with services, each of which has twenty hosts to share them here.
func (r *colonyRun) disk(b *testing.B) {
	const merges = "SELECT count() FROM system.merges"
	for lastMerge, deadline := time.Now(), time.Now().Add(time.Minute); time.Since(lastMerge) < r.scaled(10*time.Second); time.Sleep(200 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.Log("ClickHouse is still merging")
			break
		} else if r.number(b, merges) > 0 {
			lastMerge = time.Now()
		}
	}
	size := func(tables string) float64 {
		return r.number(b, "SELECT sum(bytes_on_disk) FROM system.parts WHERE active AND database = 'probe' AND "+tables) / 1e6
	}
	all, sums, stacks, index := size("1"), size("table LIKE 'rolled%'"), size("table IN ('stacks', 'frames')"), size("table LIKE 'build%'")
	hostDays := float64(r.fleet.flushes.Load()) / minutesInDay
	r.report(b, (all-sums-stacks-index)/hostDays, "raw-MB/host-day")
	r.report(b, sums/hostDays, "sums-MB/host-day")
	r.report(b, stacks, "stacks-MB")
	r.report(b, index, "index-MB/build")
	r.report(b, (all-index)/hostDays, "disk-MB/host-day")
	r.report(b, r.number(b, "SELECT uniqExact(id) AS n FROM probe.stacks GROUP BY build ORDER BY n DESC LIMIT 1"), "queried-stacks")
	b.Log("bytes by table:", strings.Fields(r.clickHouse.Query(b,
		"SELECT table, sum(bytes_on_disk) AS n FROM system.parts WHERE active AND database = 'probe' GROUP BY table ORDER BY n DESC LIMIT 10")))
}

// query reports the median time of each operation on the first service. It logs each
// run's, of which the first may load the index.
func (r *colonyRun) query(b *testing.B, f *fleet, sel api.Selection) {
	sel.Service = f.hosts[0].measurement.Service
	busy := f.template.flush.Busy
	function := slices.MaxFunc(slices.Sorted(maps.Keys(busy)), func(a, b string) int { return cmp.Compare(busy[a], busy[b]) })
	client := f.client(f.address)
	measure := func(name string, call func(context.Context) (answered bool, err error)) {
		var times []float64
		spent := r.cpuSince(b, f)
		for began := time.Now(); len(times)%2 == 0 || len(times) < 5 && time.Since(began) < queryFor; {
			ctx, cancel := context.WithTimeout(b.Context(), 2*time.Minute)
			start := time.Now()
			answered, err := call(ctx)
			times = append(times, 1000*time.Since(start).Seconds())
			cancel()
			if err != nil || !answered {
				b.Errorf("%s has no answer: %v", name, err)
				return
			}
		}
		r.report(b, median(times), name+"-ms")
		cpu, runs := spent(), float64(len(times))
		b.Logf("%s: %.0f ms, with a mean CPU time of %.0f ms in the colony and %.0f in ClickHouse", name, times, cpu["colony"]/runs, cpu["clickhouse"]/runs)
	}
	// The list of services takes no selection.
	if sel.Since.IsZero() {
		measure("services", func(ctx context.Context) (bool, error) {
			reply, err := api.ListServices.On(ctx, client, api.ServicesRequest{})
			return err == nil && len(reply.Services) == fleetServices, err
		})
	}
	measure("endpoints", func(ctx context.Context) (bool, error) {
		reply, err := api.ListEndpoints.On(ctx, client, api.EndpointsRequest{Selection: sel})
		return err == nil && len(reply.Endpoints) > 0 && reply.Endpoints[0].TotalCalls != nil, err
	})
	measure("context", func(ctx context.Context) (bool, error) {
		reply, err := api.GetFunctionContext.On(ctx, client, api.ContextRequest{Selection: sel, Function: function})
		return err == nil && reply.Samples > 0, err
	})
	measure("ask", func(ctx context.Context) (bool, error) {
		reply, err := api.Investigate.On(ctx, client, api.AskRequest{Selection: sel, Question: "why is query_range slow?"})
		return err == nil && len(reply.Path) > 0, err
	})
	measure("flame", func(ctx context.Context) (bool, error) {
		reply, err := api.GetFlameGraph.On(ctx, client, api.FlameRequest{Selection: sel})
		return err == nil && !reply.From.IsZero(), err
	})
	r.report(b, memoryMB(f.daemon.Process.Pid, "VmHWM"), "colony-peak-MB")
}
