package bench

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/colony"
	"github.com/probe/probe/internal/fixture"
	tasks "github.com/probe/probe/internal/fleet"
	"github.com/probe/probe/internal/ingest"
	"github.com/probe/probe/internal/report"
	"github.com/probe/probe/internal/server"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/store"
)

const (
	fleetToken                     = "the-token-of-every-agent"
	fleetServices, hostsPerService = 10, 20
	fleetHosts, minutesInDay       = fleetServices * hostsPerService, 24 * 60
)

// totals are what was sent, or what is stored.
type totals struct{ observations, nanos, requests int64 }

func (t *totals) add(p store.Period) {
	if p.Profile != nil {
		for i := range p.Profile.Samples {
			t.observations += p.Profile.Samples[i].Count
			t.nanos += p.Profile.Samples[i].Nanos.Total()
		}
	}
	if p.Traffic != nil {
		for _, e := range p.Traffic.Endpoints {
			t.requests += e.Latency.Total()
		}
	}
}

// host simulates a machine that watches one process. It implements colony.Host.
type host struct {
	fleet       *fleet
	number      int
	build       static.Build
	measurement store.Measurement
	// minute is the next of the fleet's day to report.
	minute   int
	sequence int64
	agent    *colony.Agent
}

func (h *host) Host() string { return h.measurement.Host }

func (h *host) Watched() []tasks.Instance {
	m := &h.measurement
	return []tasks.Instance{{Service: m.Service, BuildID: m.BuildID, PID: m.PID, Since: m.From}}
}

func (h *host) Functions(context.Context, string, string, bool) (*ingest.FunctionsReport, error) {
	return nil, nil
}

func (h *host) Perform(_ context.Context, task tasks.Task, _ func(*report.Outcome)) (*report.Outcome, error) {
	if !task.Flush {
		return nil, errors.New("a simulated host measures nothing")
	}
	return &report.Outcome{}, nil
}

// next returns the host's next flush, and counts it as sent.
func (h *host) next() *store.Flush {
	f := h.fleet
	period := f.template.period(h.number, h.minute, h.measurement.From.Add(time.Duration(h.minute)*time.Minute))
	h.minute, h.sequence = h.minute+1, h.sequence+1
	flush := &store.Flush{
		Measurement: h.measurement, Build: h.build, Sequence: h.sequence,
		Periods: []store.Period{period}, Busy: maps.Clone(f.template.flush.Busy),
	}
	flush.Measurement.To = period.Profile.To
	for name := range flush.Busy {
		flush.Busy[name] *= float64(period.Profile.Measured) / float64(time.Minute)
	}
	f.flushes.Add(1)
	f.rows.Add(int64(flush.Rows()))
	f.mu.Lock()
	defer f.mu.Unlock()
	f.sent[h.measurement.Service].add(period)
	return flush
}

// fleet is a real colony and its simulated hosts. The first service is the one that
// is queried.
type fleet struct {
	template *template
	hosts    []*host
	minutes  int // in the simulated day, which ends when the fleet is made

	probe             probe
	address, settings string
	authorities       *x509.CertPool
	daemon            *exec.Cmd

	flushes, rows atomic.Int64
	mu            sync.Mutex
	sent          map[string]*totals // by service
}

// newFleet returns a fleet whose colony has the builds' functions, and has just started.
func newFleet(b *testing.B, p probe, t *template, minutes int, storeSettings string) *fleet {
	f := &fleet{template: t, minutes: minutes, probe: p.fresh(b), address: fixture.FreeAddress(b), authorities: x509.NewCertPool(), sent: map[string]*totals{}}
	certificate, key := fixture.Certificate(b, "127.0.0.1")
	f.authorities.AppendCertsFromPEM(must(os.ReadFile(certificate)))
	f.settings = fmt.Sprintf(`
access:
  searches_per_minute: 100000
  tokens: [{name: all, sha256: %x}]
  grants: [{tokens: all, report: "*", read: "*"}]
serve: {listen: '%s', tls: {certificate: %s, key: %s}}
%s`, sha256.Sum256([]byte(fleetToken)), f.address, certificate, key, storeSettings)

	f.start(b)
	began := time.Now().Add(-time.Duration(minutes+1) * time.Minute)
	for s := range fleetServices {
		// Only a query reads an index, so one function will do for the other services.
		report := ingest.FunctionsReport{Service: fmt.Sprint("service-", s), Index: *t.index}
		if s > 0 {
			report.Index = static.Index{Build: t.index.Build, Functions: t.index.Functions[:1]}
		}
		report.Build.ID = fmt.Sprintf("%x", sha256.Sum256([]byte(report.Service)))
		frame, _ := encode(report)
		must(0, f.client(f.address).Report(b.Context(), "ReportFunctions", frame, &ingest.FunctionsReceipt{}))
		f.sent[report.Service] = &totals{}
		for i := range hostsPerService {
			h := &host{fleet: f, number: len(f.hosts), build: report.Build, measurement: t.flush.Measurement}
			m := &h.measurement
			m.Service, m.BuildID, m.Host = report.Service, report.Build.ID, fmt.Sprint("host-", h.number)
			m.Key, m.From = fmt.Sprintf("%.13x", sha256.Sum256([]byte(m.Host))), began.Add(time.Duration(i)*time.Minute/hostsPerService)
			f.hosts = append(f.hosts, h)
		}
	}
	stop(b, f.daemon)
	f.start(b)
	return f
}

func (f *fleet) start(b *testing.B) { f.daemon = f.probe.serve(b, f.settings) }

func (f *fleet) client(address string) *server.Client {
	return must(server.NewColonyClient("https://"+address, fleetToken, f.authorities))
}

// connect gives each host a real agent that dials an address, and returns once the
// colony holds a poll of each.
func (f *fleet) connect(b *testing.B, address string) (disconnect func()) {
	ctx, cancel := context.WithCancel(b.Context())
	var running sync.WaitGroup
	dir := b.TempDir()
	disconnect = func() { cancel(); running.Wait() }
	b.Cleanup(disconnect)
	for _, h := range f.hosts {
		agent := must(colony.NewAgent(colony.AgentOptions{
			Client: f.client(address), Backlog: filepath.Join(dir, h.Host()), User: access.Self(), BacklogBytes: 64 << 20,
			Audit: func(access.Caller, access.Record) {},
			Log: func(format string, args ...any) {
				if !strings.HasPrefix(format, "reporting to") {
					fmt.Fprintln(os.Stderr, h.Host()+":", fmt.Sprintf(format, args...))
				}
			},
		}))
		h.agent = agent
		running.Go(func() { agent.Run(ctx, h) })
	}
	web := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: f.authorities}}, Timeout: time.Minute}
	defer web.CloseIdleConnections()
	fixture.Eventually(b, "every agent polls", func() bool {
		request := must(http.NewRequestWithContext(ctx, http.MethodGet, "https://"+f.address+"/metrics", nil))
		request.Header.Set("Authorization", "Bearer "+fleetToken)
		reply := must(web.Do(request))
		defer reply.Body.Close()
		return strings.Contains(string(must(io.ReadAll(reply.Body))), fmt.Sprintf("{state=\"answering\"} %d\n", fleetHosts))
	})
	return disconnect
}

// deliver has a host's agent send one flush, and waits until the colony has it.
func (h *host) deliver() error {
	h.agent.Report(h.next())
	for deadline := time.Now().Add(3 * time.Minute); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		if stats := h.agent.Stats(); stats.Dropped > 0 {
			return fmt.Errorf("%s has dropped a flush", h.Host())
		} else if stats.Flushes == 0 {
			return nil
		}
	}
	return fmt.Errorf("the colony does not take the flush of %s", h.Host())
}

// each runs fn for all hosts at once.
func (f *fleet) each(b *testing.B, fn func(*host) error) {
	var group errgroup.Group
	for _, h := range f.hosts {
		group.Go(func() error { return fn(h) })
	}
	if err := group.Wait(); err != nil {
		b.Fatal(err)
	}
}

// fill sends the last minutes of some hosts' day in large batches, and returns the
// bytes of those. A batch mixes hosts, as their rows are mixed in a real colony.
func (f *fleet) fill(b *testing.B, hosts []*host, minutes int) int64 {
	const hostsInBatch, minutesInBatch = 5, 8
	ctx, cancel := context.WithTimeout(b.Context(), fillLimit)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(hostsPerService / hostsInBatch)
	var sent atomic.Int64
	for lane := range slices.Chunk(hosts, hostsInBatch) {
		group.Go(func() error {
			client := f.client(f.address)
			for first := f.minutes - minutes; first < f.minutes; first += minutesInBatch {
				var batch []byte
				for minute := first; minute < min(first+minutesInBatch, f.minutes); minute++ {
					for _, flush := range flushesDue(lane, minute) {
						frame, _ := encode(flush)
						batch = append(batch, frame...)
					}
				}
				if batch == nil {
					continue
				}
				sent.Add(int64(len(batch)))
				var reply struct{ Receipts []ingest.Receipt }
				if err := client.Report(ctx, "ReportMeasurements", batch, &reply); err != nil {
					return fmt.Errorf("at minute %d of %d: %w", first, f.minutes, err)
				}
				for _, r := range reply.Receipts {
					if r.Status != ingest.Stored {
						return fmt.Errorf("a flush was %s: %s", r.Status, r.Error)
					}
				}
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		b.Fatal(err)
	}
	return sent.Load()
}

// preload writes some hosts' day, up to a given minute, straight to the database. It uses
// the same call as a colony, but is far quicker without JSON and compression.
func (f *fleet) preload(b *testing.B, db store.Database, hosts []*host, until int) {
	const minutesInBatch = 10
	ctx, cancel := context.WithTimeout(b.Context(), fillLimit)
	defer cancel()
	var writing errgroup.Group
	for first := 0; first < until; first += minutesInBatch {
		var batch []*store.Flush
		for minute := first; minute < min(first+minutesInBatch, until); minute++ {
			batch = append(batch, flushesDue(hosts, minute)...)
		}
		if err := writing.Wait(); err != nil {
			b.Fatalf("at minute %d of %d: %v", first, until, err)
		}
		writing.Go(func() error {
			return db.Write(ctx, func(tx store.Writer) error { _, err := tx.AddFlushes(batch); return err })
		})
	}
	must(0, writing.Wait())
}

// flushesDue returns a minute's flush of each host that has not yet reported that minute.
func flushesDue(hosts []*host, minute int) (flushes []*store.Flush) {
	for _, h := range hosts {
		if h.minute <= minute {
			h.minute = minute
			flushes = append(flushes, h.next())
		}
	}
	return flushes
}

// check fails unless each service's stored totals are those that were sent.
func (f *fleet) check(b *testing.B, tx store.Reader) {
	for i := 0; i < fleetHosts; i += hostsPerService {
		m := &f.hosts[i].measurement
		scope := store.Scope{Service: m.Service, BuildID: m.BuildID}
		var stored totals
		stored.add(store.Period{Profile: must(tx.Profile(scope))})
		for _, p := range must(tx.Traffic(scope)) {
			stored.add(store.Period{Traffic: &p.Traffic})
		}
		if sent := *f.sent[m.Service]; stored != sent {
			b.Errorf("%s: %+v is stored, and %+v was sent", m.Service, stored, sent)
		}
	}
}

// counter counts what is written to it.
type counter struct{ atomic.Int64 }

func (c *counter) Write(data []byte) (int, error) {
	c.Add(int64(len(data)))
	return len(data), nil
}

// relay passes connections on to an address, and counts their bytes both ways.
func relay(b *testing.B, to string) (address string, passed *counter) {
	listener, passed := must(net.Listen("tcp", "127.0.0.1:0")), new(counter)
	b.Cleanup(func() { listener.Close() })
	pass := func(to, from net.Conn) {
		defer to.Close()
		_, _ = io.Copy(io.MultiWriter(passed, to), from)
	}
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", to)
			if err != nil {
				near.Close()
				continue
			}
			go pass(far, near)
			go pass(near, far)
		}
	}()
	return listener.Addr().String(), passed
}
