package store

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/static"
)

// The kinds of measurement that last as long as the daemon does.
const (
	// Continuous is one stretch that the daemon spent on a process.
	Continuous = "serve"
	// Spans is what one OTLP receiver got from a service. It has only traffic and links.
	Spans = "spans"
)

// SpanBuild is the build of every measurement of spans, which say nothing of a
// binary. It is a service's newest build only if the service has no other.
var SpanBuild = static.Build{ID: "spans"}

// Measurement is one run of attach or trace against one process, or one of the
// kinds above.
type Measurement struct {
	ID int64 `json:"-"` // differs from store to store
	// Key is random, and names the measurement in every store that it reaches.
	Key     string    `json:"key"`
	Service string    `json:"service"`
	Host    string    `json:"host"`
	BuildID string    `json:"build_id"`
	Kind    string    `json:"kind"` // "attach", "trace", Continuous or Spans
	PID     int       `json:"pid"`
	From    time.Time `json:"from"`
	To      time.Time `json:"to"`
	CPUHz   int       `json:"cpu_hz"`
	WallHz  int       `json:"wall_hz"`
	Taken   int64     `json:"samples_taken"`
	Lost    int64     `json:"samples_lost"`
	// Run is shared by the measurements that one command began on several processes.
	// It is empty for one that was begun alone, or by an earlier release.
	Run string `json:"run,omitempty"`
	// Started is when the process started, or zero if that is not known.
	Started time.Time `json:"process_started,omitzero"`
}

// Origin says where a stored period came from.
type Origin struct {
	BuildID string
	// A database may merge the periods of many processes that begin at about the
	// same time. Then Spanned is the sum of their lengths, and the rest is zero.
	Spanned     time.Duration
	Measurement int64
	Host        string
	PID         int
}

// Scope selects measured data. A zero field selects everything, except that
// Profile and Timings never blend services or builds: they keep to those of the
// newest measurement that the scope selects. Traffic and TimingHistory keep to
// its service.
type Scope struct {
	Service, BuildID, Host string
	// From and To select the measurements, flushes and timings that overlap
	// the period between them. None of those is cut to fit.
	From, To    time.Time
	Measurement int64
	// Among, unless empty, has the IDs of the only measurements to select.
	Among IDSet
}

// IDSet is some measurements' IDs. Unlike a slice, it leaves a Scope comparable.
type IDSet struct{ list string }

// NewIDSet returns the set of some IDs.
func NewIDSet(ids ...int64) IDSet { return IDSet{CommaList(slices.Values(ids))} }

// String returns the IDs with commas between them.
func (s IDSet) String() string { return s.list }

// CommaList joins numbers with commas, for a statement.
func CommaList[T int32 | int64](numbers iter.Seq[T]) string {
	var list []byte
	for n := range numbers {
		if list != nil {
			list = append(list, ',')
		}
		list = strconv.AppendInt(list, int64(n), 10)
	}
	return string(list)
}

// TrafficPeriod is one stored period of traffic, with where it came from.
type TrafficPeriod struct {
	Origin
	callgraph.Traffic
}

// TimingPeriod is one stored timing, with where it came from.
type TimingPeriod struct {
	Origin
	callgraph.Timing
}

// KeepLinks is the longest that Retain keeps the ends of calls between services.
const KeepLinks = 24 * time.Hour

// MergeRemoteCalls adds up the parts that have the same two ends, and returns the sums in
// the order that RemoteCalls gives. Such parts must have different buckets of latency.
func MergeRemoteCalls(parts []callgraph.RemoteCall) (calls []callgraph.RemoteCall) {
	position := map[[4]string]int{}
	for _, part := range parts {
		ends := [4]string{part.CallerEndpoint, part.CallerFunction, part.CalleeService, part.CalleeEndpoint}
		i, seen := position[ends]
		if !seen {
			position[ends], calls = len(calls), append(calls, part)
			continue
		}
		c := &calls[i]
		maps.Copy(c.Latency, part.Latency)
		c.Matched, c.Errors = c.Matched+part.Matched, c.Errors+part.Errors
		c.Total, c.Served, c.Max = c.Total+part.Total, c.Served+part.Served, max(c.Max, part.Max)
		c.LastSeen = callgraph.Later(c.LastSeen, part.LastSeen)
	}
	slices.SortFunc(calls, func(a, b callgraph.RemoteCall) int {
		return cmp.Or(cmp.Compare(b.Total, a.Total), cmp.Compare(a.CalleeService, b.CalleeService), cmp.Compare(a.CalleeEndpoint, b.CalleeEndpoint),
			cmp.Compare(a.CallerEndpoint, b.CallerEndpoint), cmp.Compare(a.CallerFunction, b.CallerFunction))
	})
	return calls
}

// IsOfSpans reports whether a build ID is the one under which spans are stored.
func IsOfSpans(buildID string) bool { return buildID == SpanBuild.ID }

// HostsOf returns the hosts of some measurements, sorted and each once.
func HostsOf(measurements []Measurement) (hosts []string) {
	for _, m := range measurements {
		hosts = append(hosts, m.Host)
	}
	slices.Sort(hosts)
	return slices.Compact(hosts)
}
