package endpoint

import (
	"math"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/zeebo/xxh3"

	"github.com/probe/probe/internal/redact"
)

// SpanKind is the part that a span plays in a call between services.
type SpanKind uint8

// The kinds of span.
const (
	SpanInternal SpanKind = iota // any that is none of the others
	SpanServer
	SpanClient
	SpanStorage // a client of a database or a queue
)

// Span is what probe uses of an OpenTelemetry span. Its texts are as the sender
// wrote them.
type Span struct {
	// Service is NAMESPACE/NAME if there is a namespace, and BareService is then NAME.
	Service, BareService string
	// Executable, a path or a base name, and the rest are from the resource, if given.
	Executable      string
	PID             int // in the sender's own namespace
	Host, Container string
	// MaySend, unless nil, tells under which services its sender may store it.
	MaySend func(service string) bool

	Trace      [16]byte
	ID, Parent [8]byte // the parent is zero for a root
	Kind       SpanKind
	Name       string
	Start, End time.Time
	Failed     bool   // its status is Error
	Function   string // from its code attributes
	Scope      string // the instrumentation that made it
	Remote     bool   // it says that its parent is in another process

	// Weight is how many spans a sampled one stands for, or zero if it does not say. Extra means
	// that it was kept in addition to the random sample, and stands for none.
	Weight float64
	Extra  bool

	// Of an HTTP request. The path has no query.
	Method, Route, Path string
	Status              int // zero if not given

	// Of an RPC: such as "grpc", "shop.Cart/Add", and "4" or "DEADLINE_EXCEEDED".
	RPCSystem, RPCMethod, RPCStatus string
}

const (
	// How far from the receiver's clock a span may end.
	maxSpanAge  = time.Hour
	maxSpanLead = 5 * time.Minute
	// maxSpanLength keeps a wrong start time from swamping sums of durations.
	maxSpanLength = 30 * 24 * time.Hour

	maxFunctionName = 256
	// maxSpanWeight keeps a wrong sampling rate from overflowing sums.
	maxSpanWeight = 1 << 20
)

// MaxServiceName bounds the bytes in the name of a span's service.
const MaxServiceName = 256

// rejection says why a span cannot be counted, or returns "".
func (s *Span) rejection(now time.Time) string {
	switch {
	case s.Service == "":
		return "the resource names no service: set service.name, as with OTEL_SERVICE_NAME"
	case len(s.Service) > MaxServiceName || !printable(s.Service):
		return "service.name is over 256 bytes long, or is not printable text"
	case s.Trace == [16]byte{} || s.ID == [8]byte{} || s.ID == s.Parent:
		return "a span lacks a valid trace id (16 bytes), span id or parent id (8 bytes); in JSON they are hex"
	case s.Start.Unix() <= 0:
		return "a span has no start time in nanoseconds since 1970"
	case s.End.Before(s.Start):
		return "a span ends before it starts"
	case s.End.After(now.Add(maxSpanLead)):
		return "a span ends more than 5 minutes in the future: check the sender's clock"
	case s.End.Before(now.Add(-maxSpanAge)):
		return "a span ended more than an hour ago"
	case s.End.Sub(s.Start) > maxSpanLength:
		return "a span lasts more than 30 days"
	case s.Kind == SpanServer && s.Weight > maxSpanWeight && !s.Extra:
		return "a span says that it was sampled at a rate of less than one in a million"
	}
	return ""
}

// The statuses of a span that has no code.
const (
	spanOK    = "ok"
	spanError = "error"
)

// outcome is outcomeOf for a span. The status Error also fails a request that had already sent its
// 200, but not one whose code blames the client.
func (s *Span) outcome() outcome {
	if code, ok := grpcCode(s.RPCStatus); ok && (s.RPCSystem == "grpc" || strings.HasPrefix(s.RPCSystem, "connect")) {
		return outcome{status: grpcCodes[code].name, failed: grpcCodes[code].failed || code == 0 && s.Failed, missing: code == grpcUnimplemented}
	}
	// An RPC that fails still has the HTTP status 200.
	switch {
	case s.Status >= 100 && s.Status <= 999 && (s.RPCSystem == "" || s.Status != 200):
		return outcome{status: httpStatuses()[s.Status], failed: s.Status >= 500 || s.Status < 400 && s.Failed, missing: s.Status == 404}
	case s.Failed:
		return outcome{status: spanError, failed: true}
	}
	return outcome{status: spanOK}
}

// grpcCode reads a code's number, or its name in any of gRPC's spellings.
func grpcCode(text string) (code int, ok bool) {
	if text == "" {
		return 0, false
	}
	if n, err := strconv.Atoi(text); err == nil {
		if n < 0 || n >= len(grpcCodes) {
			n = grpcUnknown
		}
		return n, true
	}
	text = strings.Replace(strings.ReplaceAll(strings.ToLower(text), "_", ""), "cancelled", "canceled", 1) //nolint:misspell // as in gRPC's specification
	for code := range grpcCodes {
		if strings.EqualFold(text, grpcCodes[code].name) {
			return code, true
		}
	}
	return 0, false
}

// sanitise returns at most limit bytes of text, all of them printable, without credentials.
func sanitise(text string, limit int) string {
	text = redact.Text(text)
	text = text[:min(len(text), limit)]
	if printable(text) {
		return text
	}
	return strings.Map(func(r rune) rune {
		if r == utf8.RuneError || !unicode.IsPrint(r) {
			return '_'
		}
		return r
	}, text)
}

// linkID names a span within all traces. Receivers of different releases must
// agree on it, since the store joins their links.
func linkID(trace [16]byte, span [8]byte) int64 {
	var both [24]byte
	copy(both[:], trace[:])
	copy(both[16:], span[:])
	return int64(xxh3.Hash(both[:]) & math.MaxInt64)
}
