package endpoint

import (
	"errors"
	"fmt"
	"slices"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/uprobe"
)

const (
	serveHTTP     = "net/http.serverHandler.ServeHTTP" // (sh, w ResponseWriter, r *Request)
	serveHTTP1    = "net/http.(*conn).serve"
	externalHTTP2 = "golang.org/x/net/http2"
)

// writerKind names the functions of the server that one ResponseWriter belongs to.
type writerKind struct {
	// runner calls the handler and recovers its panics, so it is never inlined. For HTTP/2 it takes
	// (sc, w *responseWriter, r *Request).
	runner string
	// end is called once the handler has returned. Its entry is a quarter as costly
	// to probe as the ret of serveHTTP.
	end string
}

var (
	http1Writer    = writerKind{serveHTTP1, "net/http.(*response).finishRequest"}
	bundledWriter  = writerKind{"net/http.(*http2serverConn).runHandler", "net/http.(*http2responseWriter).handlerDone"}
	internalWriter = writerKind{"net/http/internal/http2.(*serverConn).runHandler", "net/http/internal/http2.(*responseWriter).handlerDone"}
	externalWriter = writerKind{externalHTTP2 + ".(*serverConn).runHandler", externalHTTP2 + ".(*responseWriter).handlerDone"}

	writerKinds = [...]writerKind{http1Writer, bundledWriter, internalWriter, externalWriter}
)

func (s *servers) hasHTTP() bool {
	return slices.ContainsFunc(writerKinds[:], func(k writerKind) bool { return s.has(k.runner) })
}

func (s *servers) addHTTP() error {
	if !s.hasHTTP() {
		return nil
	}
	var request *dwarf.Type
	for _, w := range s.types.writers {
		if !s.has(w.runner) {
			continue
		}
		status, _, err := s.types.follow(w.Type, "status", "rws.status")
		if err != nil {
			return err
		}
		s.writers[uint64(s.image.Loaded(w.itab))] = status
		_, own, err := s.types.follow(w.Type, "req", "rws.req")
		if err != nil {
			return err
		}
		if own.Name == "*http.Request" {
			request = own
		}
		if err := errors.Join(s.addBypass(w, own), s.addEnd(w)); err != nil {
			return err
		}
	}
	if len(s.writers) == 0 {
		return errors.New("the program has no ResponseWriter that probe knows")
	}
	if s.has(serveHTTP) || s.has(serveHTTP1) && len(s.inlined[serveHTTP]) == 0 {
		site, err := s.beginAt(bpf.RequestsSite{Writer: 2, Subject: 3}, request)
		if err == nil {
			err = s.add(uprobe.HookEntry, bpf.RequestsRoleROLE_BEGIN_HTTP, site, serveHTTP)
		}
		if err != nil {
			return err
		}
	}
	return s.addIfLinked(bpf.RequestsRoleROLE_HIJACK, bpf.RequestsSite{}, "net/http.(*response).Hijack")
}

// addBypass hooks the start of the requests that reach a handler without a call of serveHTTP.
func (s *servers) addBypass(w writer, request *dwarf.Type) error {
	site, err := s.beginAt(bpf.RequestsSite{WriterItab: uint64(s.image.Loaded(w.itab)), Writer: 1, Subject: 2}, request)
	if err != nil {
		return err
	}
	if w.writerKind == http1Writer {
		return s.addInlinedHTTP1(w, site)
	}
	// x/net/http2 can call a handler directly, as for h2c. Since Go 1.27 it has the
	// standard library do so.
	direct := w.writerKind != bundledWriter && (s.has(externalHTTP2+".(*Server).ServeConn") || s.has(externalHTTP2+".(*Server).serveConn"))
	if direct || slices.ContainsFunc(s.inlined[serveHTTP], func(in *dwarf.Func) bool { return in.Name != serveHTTP1 }) {
		return s.add(uprobe.HookEntry, bpf.RequestsRoleROLE_BEGIN_HTTP, site, w.runner)
	}
	return nil
}

// addInlinedHTTP1 hooks serveHTTP where it was inlined, and so has no arguments. The writer is found
// through the connection, a receiver that the compiler keeps in the first word above the frame.
func (s *servers) addInlinedHTTP1(w writer, site bpf.RequestsSite) error {
	for _, in := range s.inlined[serveHTTP] {
		if in.Name != serveHTTP1 {
			continue
		}
		_, conn, err := s.types.follow(w.Type, "conn")
		if err != nil {
			return err
		}
		var last *dwarf.Type
		if site.ConnWriter, last, err = s.types.follow(conn, "curReq.v"); err != nil {
			return err
		}
		if last.Size != 8 {
			return fmt.Errorf("%s was inlined, and the connection keeps its request as %s", serveHTTP, last.Name)
		}
		if site.WriterSubject, _, err = s.types.follow(w.Type, "req"); err != nil {
			return err
		}
		if err := s.addInlined(bpf.RequestsRoleROLE_BEGIN_HTTP, site, serveHTTP, in); err != nil {
			return err
		}
	}
	return nil
}

func (s *servers) beginAt(site bpf.RequestsSite, request *dwarf.Type) (_ bpf.RequestsSite, err error) {
	if site.Method, _, err = s.types.follow(request, "Method"); err != nil {
		return site, err
	}
	site.Pattern, _, _ = s.types.follow(request, "Pattern") // since Go 1.23
	site.Path, _, err = s.types.follow(request, "URL.Path")
	return site, err
}

func (s *servers) addEnd(w writer) error {
	var site bpf.RequestsSite
	site.Header, _, _ = s.types.follow(w.Type, headerPaths...) // findHeaderLayout reports a failure
	for _, in := range s.inlined[w.end] {
		if err := s.addInlined(bpf.RequestsRoleROLE_END, site, w.end, in); err != nil {
			return err
		}
	}
	if len(s.inlined[w.end]) > 0 && !s.has(w.end) {
		return nil
	}
	return s.add(uprobe.HookEntry, bpf.RequestsRoleROLE_END, site, w.end)
}
