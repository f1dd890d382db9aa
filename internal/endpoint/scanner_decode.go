package endpoint

import (
	"bytes"
	"encoding/binary"
	"net/url"
	"reflect"
	"slices"
	"strings"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/goruntime"
	"github.com/probe/probe/internal/process"
)

const (
	maxPathBytes, maxPatternBytes = 192, 128 // MAX_PATH and MAX_PATTERN in bpf/requests.h
	// searchBeyond is how far below the server's frames the pointer to the request is looked for.
	searchBeyond = 2 << 10
	// grpcStreamDone is grpc-go's transport.streamDone.
	grpcStreamDone = 3
)

// subjectLayout says where a server keeps the fields that the probes would read. The subject is its
// own object for a request: a ResponseWriter or a gRPC stream. A path without steps is a field that
// this server lacks.
type subjectLayout struct {
	runner string // as in serverFrames
	// For HTTP, the method, target, path and pattern are found from the request.
	request, method, target, path, pattern bpf.RequestsFieldPath
	status, done                           bpf.RequestsFieldPath
	// embedded means that request leads to the request itself, as for HTTP/2 since Go 1.27,
	// and not to a pointer to it.
	embedded bool
	// Only HTTP/1 has these, and only its writer stays intact after the request has ended.
	conn, current, hijacked bpf.RequestsFieldPath
}

func (t *subjectLayout) isGRPC() bool { return t.runner == "" }

// requestDecoder reads a request from the target's memory, when no probe saw it.
type requestDecoder struct {
	process *process.Process
	layouts []subjectLayout
}

func newRequestDecoder(s *servers) requestDecoder {
	d := requestDecoder{process: s.image.Process}
	field := func(t *dwarf.Type, paths ...string) bpf.RequestsFieldPath {
		found, _, _ := s.types.follow(t, paths...)
		return found
	}
	for _, w := range s.types.writers {
		if request, own, err := s.types.follow(w.Type, "req", "rws.req"); err == nil {
			d.layouts = append(d.layouts, subjectLayout{
				runner: w.runner, request: request, embedded: own.Kind != reflect.Pointer, method: field(own, "Method"), target: field(own, "RequestURI"),
				path: field(own, "URL.Path"), pattern: field(own, "Pattern"),
				status: field(w.Type, "status", "rws.status"), done: field(w.Type, "handlerDone", "rws.handlerDone"),
				conn: field(w.Type, "conn"), current: field(w.Type, "conn.curReq"), hijacked: field(w.Type, "conn.hijackedv"),
			})
		}
	}
	if stream, err := s.types.grpcStream(); err == nil {
		d.layouts = append(d.layouts, subjectLayout{path: field(stream, "method", "Stream.method"), done: field(stream, "state", "Stream.state")})
	}
	return d
}

// find reads the request that a goroutine is handling. It looks at the stack slot where the last one
// was found and then, if search is set, at every word of the outer frames. It returns nil if there
// is none, and reports whether it searched.
func (d *requestDecoder) find(frames *serverFrames, g *goruntime.G, search bool) (_ *record, searched bool) {
	i := slices.IndexFunc(d.layouts, func(t subjectLayout) bool { return t.runner == frames.runner })
	if i < 0 {
		return nil, false
	}
	t, depth := &d.layouts[i], max(frames.depth, frames.subjectDepth)
	if g.Status != goruntime.Running {
		depth = min(frames.depth+searchBeyond, int(g.StackHi-g.SP))
	}
	end := make(stackEnd, depth)
	if d.process.Read(g.StackHi-process.Addr(depth), end) != nil {
		return nil, false
	}
	if at := frames.subjectDepth; at > 0 && at <= depth {
		if r := d.read(end.at(at), t); r != nil && d.byteAt(end.at(at), t.hijacked) != 0 {
			return nil, false // its request ended there
		} else if r != nil {
			return r, false
		}
	}
	tried := map[uint64]bool{}
	for at := wordSize; search && at <= depth; at += wordSize {
		// Unused words of a frame may still point to earlier requests.
		if p := end.at(at); p%wordSize == 0 && p >= 1<<32 && uint64(g.StackHi)-p > uint64(depth) && !tried[p] {
			tried[p] = true
			if d.read(p, t) != nil && d.isCurrent(p, t) {
				frames.subjectDepth = at
				r, _ := d.find(frames, g, false)
				return r, true
			}
		}
	}
	return nil, search
}

// read returns the request that a pointer leads to, or nil if it is not a plausible one.
func (d *requestDecoder) read(subject uint64, t *subjectLayout) *record {
	request, r := subject, record{Flags: uint32(bpf.RequestsFlagFLAG_GRPC)}
	if !t.isGRPC() {
		request = d.follow(subject, t.request)
		if !t.embedded {
			request = d.wordAt(request)
		}
		n, length := d.text(r.Method[:], d.follow(request, t.method))
		if n == 0 || length > n || slices.ContainsFunc(r.Method[:n], func(c byte) bool { return c < '!' || c > '~' }) {
			return nil
		}
		r.Flags, r.MethodLen, r.Writer, r.WriterStatus, r.PatternAt = 0, uint8(n), subject, t.status, d.follow(request, t.pattern)
	}
	n, length := d.path(r.Text[:maxPathBytes], request, t)
	if path := r.Text[:n]; !bytes.HasPrefix(path, []byte("/")) || t.isGRPC() && length == n && !grpcPath.Match(path) {
		return nil
	}
	r.PathLen = uint8(n)
	if length > n {
		r.Flags |= uint32(bpf.RequestsFlagFLAG_PATH_CUT)
	}
	return &r
}

// path copies a request's path as the client sent it, and returns what text does. A handler may have
// rewritten URL.Path by now, so the path is decoded again from RequestURI where possible.
func (d *requestDecoder) path(into []byte, request uint64, t *subjectLayout) (n, length int) {
	const escaped = 3 // the most bytes that stand for one
	raw := make([]byte, escaped*(len(into)+1))
	n, _ = d.text(raw, d.follow(request, t.target))
	raw, _, _ = bytes.Cut(raw[:n], []byte("?"))
	if path, err := url.PathUnescape(string(raw)); err == nil && strings.HasPrefix(path, "/") {
		return copy(into, path), len(path)
	}
	return d.text(into, d.follow(request, t.path))
}

// isCurrent reports whether a subject is the server's own, and its request has not ended.
func (d *requestDecoder) isCurrent(subject uint64, t *subjectLayout) bool {
	if t.isGRPC() {
		return d.byteAt(subject, t.done) != grpcStreamDone
	}
	// The connection has its writer in an atomic.Pointer, or in an atomic.Value's second word.
	if at := d.follow(subject, t.current); t.current.Steps > 0 && (at == 0 || d.wordAt(at) != subject && d.wordAt(at+wordSize) != subject) {
		return false
	}
	return d.byteAt(subject, t.done) == 0
}

// readPattern adds Request.Pattern, which the probes would read when the request ends.
func (d *requestDecoder) readPattern(r *record) {
	if n, length := d.text(r.Text[r.PathLen:][:maxPatternBytes], r.PatternAt); n == length {
		r.PatternLen = uint8(n)
	}
}

// writerIdentity tells an HTTP/1 writer from whatever later reuses its memory. It is zero for other
// requests, whose outcome cannot be read once they have ended.
type writerIdentity struct{ conn, request uint64 }

// http1Layout returns the type of an HTTP/1 request's writer, or nil for any other.
func (d *requestDecoder) http1Layout(r *record) *subjectLayout {
	for i := range d.layouts {
		if t := &d.layouts[i]; t.runner == serveHTTP1 && t.status == r.WriterStatus && r.Writer != 0 {
			return t
		}
	}
	return nil
}

func (d *requestDecoder) identify(r *record) writerIdentity {
	t := d.http1Layout(r)
	if t == nil {
		return writerIdentity{}
	}
	return writerIdentity{d.wordAt(d.follow(r.Writer, t.conn)), d.wordAt(d.follow(r.Writer, t.request))}
}

func (d *requestDecoder) isHijacked(r *record) bool {
	t := d.http1Layout(r)
	return t != nil && d.byteAt(r.Writer, t.hijacked) != 0
}

// readOutcome fills in the status of a request that has left its handler. It reports
// whether that could be known, and whether the handler returned.
func (d *requestDecoder) readOutcome(r *record, was writerIdentity) (known, returned bool) {
	t := d.http1Layout(r)
	if t == nil || was.conn == 0 {
		return false, false
	}
	status, returned := d.wordAt(d.follow(r.Writer, t.status)), d.byteAt(r.Writer, t.done) != 0
	hijacked := d.isHijacked(r)
	if d.identify(r) != was {
		return false, false
	}
	if path := r.Text[:r.PathLen]; status == 200 && bytes.ContainsRune(path, '.') && grpcPath.Match(path) {
		return false, false // an RPC has its outcome in a header
	}
	r.Status = uint32(status)
	if hijacked {
		r.Flags |= uint32(bpf.RequestsFlagFLAG_HIJACKED)
	} else if status != 0 {
		r.Flags |= uint32(bpf.RequestsFlagFLAG_HAS_STATUS)
	}
	return true, returned || hijacked
}

// follow returns the address of a field, or 0.
func (d *requestDecoder) follow(at uint64, steps bpf.RequestsFieldPath) uint64 {
	for step := range steps.Steps {
		if step > 0 {
			at = d.wordAt(at)
		}
		if at == 0 {
			return 0
		}
		at += uint64(steps.Offsets[step])
		if step == steps.Steps-1 {
			return at
		}
	}
	return 0
}

// wordAt is 0 where nothing can be read.
func (d *requestDecoder) wordAt(at uint64) (value uint64) {
	if at != 0 {
		value, _ = d.process.ReadWord(process.Addr(at))
	}
	return value
}

// byteAt reads a flag, which both architectures keep in the first byte of a wider integer.
func (d *requestDecoder) byteAt(subject uint64, steps bpf.RequestsFieldPath) byte {
	var value [1]byte
	if at := d.follow(subject, steps); at != 0 {
		_ = d.process.Read(process.Addr(at), value[:])
	}
	return value[0]
}

// text copies the start of a Go string, and returns how much that was and its whole length.
func (d *requestDecoder) text(into []byte, at uint64) (n, length int) {
	const maxLength = 1 << 24
	var header [2 * wordSize]byte
	if at == 0 || d.process.Read(process.Addr(at), header[:]) != nil {
		return 0, 0
	}
	data, size := binary.NativeEndian.Uint64(header[:]), binary.NativeEndian.Uint64(header[wordSize:])
	n = int(min(size, uint64(len(into))))
	if n == 0 || size > maxLength || d.process.Read(process.Addr(data), into[:n]) != nil {
		return 0, 0
	}
	return n, int(size)
}
