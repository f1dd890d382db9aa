package otlp

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"

	"github.com/probe/probe/internal/endpoint"
)

const (
	maxSpans = 100_000 // in a request
	// batchSpans bounds the Spans in memory, since two bytes of a request can make one.
	batchSpans = 4096
)

var errTooMany = errors.New("too many spans")

// decoder calls each for the spans of a request, until that returns an error.
type decoder func(request []byte, each func(*resource, *rawSpan) error) error

// export passes a request's spans to Accept. If it refuses the request, it has
// passed none.
func (r *receiver) export(request []byte, decode decoder, allows func(string) bool, peer string) (*collector.ExportTraceServiceResponse, *refusal) {
	d := delivery{accept: r.Accept, allows: allows}
	total := 0
	err := decode(request, func(from *resource, span *rawSpan) error {
		total++
		if total > maxSpans {
			return errTooMany
		} else if total <= batchSpans {
			d.add(from, span)
		}
		return nil
	})
	if err == nil && total > batchSpans {
		// The first pass kept one batch, and checked that the rest is well formed.
		d = delivery{accept: r.Accept, allows: allows}
		err = decode(request, func(from *resource, span *rawSpan) error {
			d.add(from, span)
			if len(d.spans) == batchSpans {
				d.flush()
			}
			return nil
		})
	}
	if errors.Is(err, errTooMany) {
		return nil, tooManySpans
	} else if err != nil {
		return nil, malformed("the request is no ExportTraceServiceRequest: %v", err)
	}
	d.flush()
	response := &collector.ExportTraceServiceResponse{}
	if d.rejected > 0 {
		r.log.print(fmt.Sprintf("rejected %d of %d spans from %s", d.rejected, total, peer), d.why)
		response.PartialSuccess = &collector.ExportTracePartialSuccess{RejectedSpans: int64(d.rejected), ErrorMessage: strings.ToValidUTF8(d.why, "?")}
	}
	return response, nil
}

// delivery gathers the spans of one request.
type delivery struct {
	accept func([]endpoint.Span) (int, string)
	allows func(string) bool

	from        *resource // of the latest span
	fromRefusal string    // why that resource's spans are rejected, if they are

	spans    []endpoint.Span
	rejected int
	why      string // the first reason
}

func (d *delivery) add(from *resource, span *rawSpan) {
	if from != d.from {
		d.from, d.fromRefusal = from, d.refusalOf(from)
	}
	if d.fromRefusal != "" {
		d.rejected, d.why = d.rejected+1, cmp.Or(d.why, d.fromRefusal)
		return
	}
	converted := span.convert(from)
	converted.MaySend = d.allows
	d.spans = append(d.spans, converted)
}

func (d *delivery) refusalOf(from *resource) string {
	switch service := from.service; {
	case service == "":
		return "the resource names no service: set service.name, as with OTEL_SERVICE_NAME"
	case len(service) > endpoint.MaxServiceName:
		return fmt.Sprintf("service.name is over %d bytes long: %.40q...", endpoint.MaxServiceName, service)
	case !d.allows(service) && (from.bareService == "" || !d.allows(from.bareService)):
		return fmt.Sprintf("the token may not report for the service %q", service)
	}
	return ""
}

func (d *delivery) flush() {
	if len(d.spans) > 0 {
		rejected, why := d.accept(d.spans)
		d.spans, d.rejected, d.why = nil, d.rejected+rejected, cmp.Or(d.why, why)
	}
}
