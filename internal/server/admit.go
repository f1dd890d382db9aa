package server

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/probe/probe/internal/access"
)

// MaxRequestBytes bounds the body of a request.
const MaxRequestBytes = 1 << 20

// admit passes on only a request from a known caller, with its whole body read.
func (s *Server) admit(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		caller, err := s.identify(w, r)
		if errors.Is(err, errPreflight) {
			w.WriteHeader(http.StatusNoContent)
			return
		}
		if route := s.opts.Agents[strings.TrimPrefix(r.URL.Path, apiPrefix)]; err == nil && route != nil && r.Method == http.MethodPost {
			if err = s.serveAgent(w, r, caller, route); err == nil {
				return
			}
		} else if err == nil {
			err = readBody(w, r)
		}
		if err != nil {
			// Or net/http would wait for the rest of the body, to keep the connection.
			w.Header().Set("Connection", "close")
			_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(time.Second))
			s.refuse(w, r, caller, err)
			return
		}
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), guardKey{}, guard{s, caller})))
	})
}

// refuse answers and audits a request that never became a call.
func (s *Server) refuse(w http.ResponseWriter, r *http.Request, caller access.Caller, err error) {
	s.auditFailure(caller, access.Record{Operation: strings.TrimPrefix(r.URL.Path, apiPrefix)}, err)
	classify(err).send(w)
}

func readBody(w http.ResponseWriter, r *http.Request) error {
	if r.ContentLength > MaxRequestBytes {
		return errTooLarge
	}
	// Only after a body's end does net/http watch for its sender to vanish.
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, MaxRequestBytes))
	if errors.As(err, new(*http.MaxBytesError)) {
		return errTooLarge
	} else if err != nil {
		return fail(http.StatusBadRequest, "reading the request: %v", err)
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	return nil
}

var (
	errTooLarge = fail(http.StatusRequestEntityTooLarge, "the request is over 1 MiB; send a smaller one")
	// errPreflight is a browser's question whether it may call, which has no token.
	errPreflight = errors.New("preflight")
)

func (s *Server) identify(w http.ResponseWriter, r *http.Request) (access.Caller, error) {
	stranger := access.Caller{Name: "unknown", UID: access.Nobody}
	if c, ok := r.Context().Value(connKey{}).(*conn); ok && c.peer != nil {
		caller, err := c.peer()
		if err != nil {
			return stranger, fail(http.StatusUnauthorized, "%v", err)
		}
		return caller, nil
	}

	stranger.Address = r.RemoteAddr
	if err := s.checkSite(w, r); err != nil {
		return stranger, err
	}
	scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	caller, known := s.opts.Policy.Authenticate(strings.TrimSpace(secret))
	if !known || !strings.EqualFold(scheme, "Bearer") {
		w.Header().Set("WWW-Authenticate", `Bearer realm="probe"`)
		return stranger, fail(http.StatusUnauthorized, "the bearer token is missing or wrong; give one of access.tokens in $PROBE_TOKEN, or in the Authorization header")
	}
	caller.Address = r.RemoteAddr
	return caller, nil
}

// checkSite checks the Host and the Origin of a request on TCP.
func (s *Server) checkSite(w http.ResponseWriter, r *http.Request) error {
	if host := (&url.URL{Host: r.Host}).Hostname(); !s.knowsHost(host, r.Context().Value(http.LocalAddrContextKey).(net.Addr)) {
		return fail(http.StatusForbidden, "the Host %.100q is not a name of this daemon; add it to serve.hosts", host)
	}
	return s.checkOrigin(w, r)
}

// knowsHost guards against a web page whose own name now resolves to this
// address. The port does not matter to that, and a tunnel changes it.
func (s *Server) knowsHost(host string, local net.Addr) bool {
	here := local.(*net.TCPAddr).AddrPort().Addr().Unmap()
	if ip, err := netip.ParseAddr(host); err == nil && ip.Unmap() == here || here.IsLoopback() && isLoopback(host) {
		return true
	}
	settings := s.opts.Config.Serve
	return host != "" && slices.ContainsFunc(append([]string{settings.Listen}, settings.Hosts...), func(name string) bool {
		return strings.EqualFold(name, host) || strings.EqualFold((&url.URL{Host: name}).Hostname(), host)
	})
}

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback()
}

func (s *Server) checkOrigin(w http.ResponseWriter, r *http.Request) error {
	origin, own := r.Header.Get("Origin"), "http://"+r.Host
	if r.TLS != nil {
		own = "https://" + r.Host
	}
	if origin == "" || strings.EqualFold(origin, own) {
		return nil
	}
	if !slices.ContainsFunc(s.opts.Config.Serve.Origins, func(o string) bool { return strings.EqualFold(strings.TrimSuffix(o, "/"), origin) }) {
		return fail(http.StatusForbidden, "pages from %.100q may not call this daemon; add that origin to serve.origins", origin)
	}
	h := w.Header()
	h.Set("Vary", "Origin")
	h.Set("Access-Control-Allow-Origin", origin)
	h.Set("Access-Control-Expose-Headers", "Mcp-Session-Id, Retry-After")
	if r.Method != http.MethodOptions {
		return nil
	}
	h.Set("Access-Control-Allow-Methods", "GET, POST, DELETE")
	h.Set("Access-Control-Allow-Headers", r.Header.Get("Access-Control-Request-Headers"))
	return errPreflight
}
