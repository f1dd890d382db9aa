package server

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/api"
)

const apiPrefix = "/v1/"

// Status is what a daemon says of itself and of its caller.
type Status struct {
	Identity string `json:"identity"`
	// Store is the store's file. Only callers on the socket are told.
	Store string `json:"store,omitempty"`
}

func (s *Server) routes() http.Handler {
	mux := http.NewServeMux()
	handle := func(pattern string, answer func(http.ResponseWriter, *http.Request, guard) error) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			g := r.Context().Value(guardKey{}).(guard)
			if err := answer(w, r, g); err != nil {
				s.refuse(w, r, g.caller, err)
			}
		})
	}
	handle("GET "+apiPrefix+"status", s.status)
	handle("POST "+apiPrefix+"window", readWindow)
	handle("POST "+apiPrefix+"calls/{id}/stop", s.stopStream)
	handle(apiPrefix+"{operation}", s.operate)
	handle("/", func(_ http.ResponseWriter, r *http.Request, _ guard) error {
		return fail(http.StatusNotFound, "there is nothing at %.100q; operations are at routes such as POST /v1/ListServices", r.URL.Path)
	})
	if s.opts.Metrics != nil {
		handle("GET /metrics", func(w http.ResponseWriter, r *http.Request, g guard) error {
			s.opts.Metrics(g.caller).ServeHTTP(w, r)
			return nil
		})
	}
	if s.opts.MCP != nil {
		mux.Handle("/mcp", s.opts.MCP)
	}
	return releasing(mux)
}

func (s *Server) status(w http.ResponseWriter, _ *http.Request, g guard) error {
	status := Status{Identity: g.caller.Name}
	if g.caller.UID != access.Nobody {
		status.Store = s.opts.StorePath
	}
	sendJSON(w, http.StatusOK, status)
	return nil
}

// operate returns an error only if it made no call.
func (s *Server) operate(w http.ResponseWriter, r *http.Request, g guard) error {
	name := r.PathValue("operation")
	op := api.Lookup(name)
	if strings.HasPrefix(name, "Report") && s.opts.Agents == nil {
		return fail(http.StatusNotFound, "this daemon is not a colony; in its configuration, grant a token `report` and leave out colony.url")
	} else if op == nil {
		return fail(http.StatusNotFound, "this daemon has no operation %.100q; check the name, and that the daemon is as new as the client", name)
	}
	if r.Method != http.MethodPost {
		w.Header().Set("Allow", http.MethodPost)
		return fail(http.StatusMethodNotAllowed, "%s takes a POST, with its request as JSON", name)
	}
	body, err := io.ReadAll(r.Body)
	if err == nil {
		body, err = withMoments(body)
	}
	if err != nil {
		return err
	}
	request, reply := op.New()
	if err := decodeRequest(bytes.NewReader(body), request); err != nil {
		return fail(http.StatusBadRequest, "the body is not a request for %s: %.200s", name, strings.TrimPrefix(err.Error(), "json: "))
	}
	call := func(ctx context.Context) (any, error) { return reply, g.Call(ctx, name, request, reply) }
	if strings.Contains(r.Header.Get("Accept"), streamType) {
		s.stream(w, r, g.caller.Name, call)
	} else if reply, err := call(r.Context()); err != nil {
		classify(err).send(w)
	} else {
		sendJSON(w, http.StatusOK, reply)
	}
	return nil
}

// decodeRequest takes an empty body for an empty request.
func decodeRequest(body io.Reader, request any) error {
	decoder := json.NewDecoder(body)
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(request); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return errors.New("there is more after the JSON object")
	}
	return nil
}
