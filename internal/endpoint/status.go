package endpoint

import (
	"strconv"
	"sync"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/callgraph"
)

// Hijacked is the status of a request whose handler took over the connection.
// It ends there.
const Hijacked = "hijacked"

// grpcCodes are in the order of their numbers. Those that fail are the ones that
// gRPC's own mapping to HTTP makes a 5xx.
var grpcCodes = [...]struct {
	name   string
	failed bool
}{
	{"OK", false}, {"Canceled", false}, {"Unknown", true}, {"InvalidArgument", false}, {"DeadlineExceeded", true},
	{"NotFound", false}, {"AlreadyExists", false}, {"PermissionDenied", false}, {"ResourceExhausted", false},
	{"FailedPrecondition", false}, {"Aborted", false}, {"OutOfRange", false}, {"Unimplemented", true},
	{"Internal", true}, {"Unavailable", true}, {"DataLoss", true}, {"Unauthenticated", false},
}

const grpcUnknown, grpcUnimplemented = 2, 12

// httpStatuses saves formatting a number for each request. net/http panics on a status over 999.
var httpStatuses = sync.OnceValue(func() *[1000]string {
	var names [1000]string
	for code := range names {
		names[code] = strconv.Itoa(code)
	}
	return &names
})

// outcome is how a request ended.
type outcome struct {
	end     int64
	status  string
	origin  *callgraph.Panic
	failed  bool
	missing bool // the status is that of a path for which there is no handler
}

// outcomeOf works out how a request ended. Its handler either returned or died of a panic.
func outcomeOf(r *record, p requestPanic, returned bool) outcome {
	o := outcome{end: int64(r.End)}
	grpc, hasStatus := has(r, bpf.RequestsFlagFLAG_GRPC), has(r, bpf.RequestsFlagFLAG_HAS_STATUS)
	unwound := has(r, bpf.RequestsFlagFLAG_UNWOUND)
	switch {
	case hasStatus && (grpc || has(r, bpf.RequestsFlagFLAG_HAS_CODE)):
		code := grpcCodes[grpcUnknown]
		if int(r.Status) < len(grpcCodes) {
			code = grpcCodes[r.Status]
		}
		o.status, o.failed, o.missing = code.name, code.failed, r.Status == grpcUnimplemented
	case hasStatus:
		o.status, o.failed, o.missing = httpStatuses()[min(r.Status, 999)], r.Status >= 500, r.Status == 404
	case has(r, bpf.RequestsFlagFLAG_HIJACKED):
		o.status = Hijacked
	case grpc || unwound || !returned:
		o.status = callgraph.Aborted
	default:
		o.status = "200"
	}
	o.failed = o.failed || p.kind == handlerPanic || unwound && p.kind != abortPanic
	if o.failed {
		o.origin = p.origin
	}
	return o
}
