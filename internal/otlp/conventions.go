package otlp

import (
	"cmp"
	"math"
	"path"
	"strings"
	"time"

	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"

	"github.com/probe/probe/internal/endpoint"
)

// attribute numbers the attributes of spans and resources that probe reads.
type attribute uint8

const (
	serviceName attribute = iota
	serviceNamespace
	hostName
	containerID
	executablePath
	executableName
	processID

	httpMethod
	oldHTTPMethod
	httpStatus
	oldHTTPStatus
	httpRoute
	urlPath
	oldHTTPTarget
	urlFull
	oldHTTPURL

	rpcSystem
	oldRPCSystem
	oldRPCService
	rpcMethod
	rpcStatus
	rpcResponseStatus
	oldGRPCStatus
	oldConnectStatus

	codeFunction
	oldCodeNamespace
	oldCodeFunction

	samplerType
	samplerParameter
	samplingProbability
	sampleRate

	storageSystem
	numAttributes
)

// attributeKeys are those of https://opentelemetry.io/docs/specs/semconv/.
var attributeKeys = map[string]attribute{
	"service.name":            serviceName,
	"service.namespace":       serviceNamespace,
	"host.name":               hostName,
	"container.id":            containerID,
	"process.executable.path": executablePath,
	"process.executable.name": executableName,
	"process.pid":             processID,

	"http.request.method":       httpMethod,
	"http.method":               oldHTTPMethod,
	"http.response.status_code": httpStatus,
	"http.status_code":          oldHTTPStatus,
	"http.route":                httpRoute,
	"url.path":                  urlPath,
	"http.target":               oldHTTPTarget,
	"url.full":                  urlFull,
	"http.url":                  oldHTTPURL,

	"rpc.system.name":            rpcSystem,
	"rpc.system":                 oldRPCSystem,
	"rpc.service":                oldRPCService,
	"rpc.method":                 rpcMethod,
	"rpc.status_code":            rpcStatus,
	"rpc.response.status_code":   rpcResponseStatus,
	"rpc.grpc.status_code":       oldGRPCStatus,
	"rpc.connect_rpc.error_code": oldConnectStatus,

	"code.function.name": codeFunction,
	"code.namespace":     oldCodeNamespace,
	"code.function":      oldCodeFunction,

	// These are from Jaeger, OpenCensus and Honeycomb.
	"sampler.type":         samplerType,
	"sampler.param":        samplerParameter,
	"sampling.probability": samplingProbability,
	"SampleRate":           sampleRate,
	"sampleRate":           sampleRate,

	"db.system.name":   storageSystem,
	"db.system":        storageSystem,
	"messaging.system": storageSystem,
}

// maxText is more than package endpoint keeps of any text.
const maxText = 1024

// clip returns a copy of the start of a text.
func clip[T string | []byte](text T) string { return string([]byte(text[:min(len(text), maxText)])) }

// attributes holds numbers as decimal text, since senders give them as either type.
type attributes [numAttributes]string

// resource is the process from which spans come.
type resource struct {
	service, bareService, executable string // as in endpoint.Span
	pid                              int
	host, container                  string
	weight                           float64
}

func (a *attributes) resource() *resource {
	r := &resource{service: a[serviceName], executable: cmp.Or(a[executablePath], a[executableName]), pid: positive(a[processID])}
	r.host, r.container, r.weight = a[hostName], a[containerID], a.weight()
	// An SDK that was given no name makes up one of these.
	if name, found := strings.CutPrefix(r.service, "unknown_service:"); found && name != "" {
		r.service = name
	} else if (found || r.service == "unknown_service" || r.service == "") && r.executable != "" {
		r.service = path.Base(r.executable)
	}
	if namespace := a[serviceNamespace]; namespace != "" && r.service != "" && !strings.HasPrefix(r.service, namespace+"/") {
		r.service, r.bareService = namespace+"/"+r.service, r.service
	}
	return r
}

// positive returns a number from 1 to math.MaxInt32, or else zero.
func positive(text string) int {
	if n := number(text); n >= 1 && n <= math.MaxInt32 {
		return int(n)
	}
	return 0
}

// rawSpan is a span as either encoding gives it.
type rawSpan struct {
	trace, id, parent       []byte
	name, scope, traceState string
	flags                   uint64
	kind                    tracepb.Span_SpanKind
	status                  tracepb.Status_StatusCode
	start, end              uint64
	attributes              attributes
}

func (r *rawSpan) convert(from *resource) endpoint.Span {
	a := &r.attributes
	s := endpoint.Span{
		Service: from.service, BareService: from.bareService, Executable: from.executable, PID: from.pid,
		Host: from.host, Container: from.container,
		Name: r.name, Start: unixTime(r.start), End: unixTime(r.end), Failed: r.status == tracepb.Status_STATUS_CODE_ERROR,
		Function: a.function(), Scope: r.scope, Remote: r.flags&uint64(tracepb.SpanFlags_SPAN_FLAGS_CONTEXT_IS_REMOTE_MASK) != 0,

		Method: cmp.Or(a[httpMethod], a[oldHTTPMethod]), Route: a[httpRoute], Status: positive(cmp.Or(a[httpStatus], a[oldHTTPStatus])),
		Path: endpoint.PathOf(cmp.Or(a[urlPath], a[oldHTTPTarget], a[urlFull], a[oldHTTPURL])),

		RPCSystem: cmp.Or(a[rpcSystem], a[oldRPCSystem]), RPCMethod: a[rpcMethod],
		RPCStatus: cmp.Or(a[rpcStatus], a[rpcResponseStatus], a[oldGRPCStatus], a[oldConnectStatus]),
	}
	s.Weight, s.Extra = weightInTraceState(r.traceState)
	s.Weight = cmp.Or(s.Weight, a.weight(), from.weight)
	if a[oldRPCService] != "" && s.RPCMethod != "" && !strings.Contains(s.RPCMethod, "/") {
		s.RPCMethod = a[oldRPCService] + "/" + s.RPCMethod
	}
	// If any id has the wrong length, all stay zero, and Accept rejects the span.
	if len(r.trace) == len(s.Trace) && len(r.id) == len(s.ID) && (len(r.parent) == len(s.Parent) || len(r.parent) == 0) {
		copy(s.Trace[:], r.trace)
		copy(s.ID[:], r.id)
		copy(s.Parent[:], r.parent)
	}
	switch {
	case r.kind == tracepb.Span_SPAN_KIND_SERVER:
		s.Kind = endpoint.SpanServer
	case r.kind == tracepb.Span_SPAN_KIND_CLIENT && a[storageSystem] != "":
		s.Kind = endpoint.SpanStorage
	case r.kind == tracepb.Span_SPAN_KIND_CLIENT:
		s.Kind = endpoint.SpanClient
	}
	return s
}

func unixTime(ns uint64) time.Time { return time.Unix(0, int64(min(ns, math.MaxInt64))) }

func (a *attributes) function() string {
	name, namespace := cmp.Or(a[codeFunction], a[oldCodeFunction]), a[oldCodeNamespace]
	// For a few releases of the conventions, code.function.name was not yet qualified.
	if name == "" || namespace == "" || strings.HasPrefix(name, namespace+".") || a[codeFunction] != "" && strings.ContainsAny(name, ".:") {
		return name
	}
	return namespace + "." + name
}
