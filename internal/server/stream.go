package server

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"net/http"

	"github.com/probe/probe/internal/api"
)

// streamType is what a client accepts to get a call's events before its reply.
const streamType = "application/x-ndjson"

// The kinds of event. A stream begins with started, and ends with reply or error.
const (
	eventStarted  = "started"
	eventRunning  = "running"
	eventAttached = "attached"
	eventProgress = "progress"
	eventIndexing = "indexing"
	eventReply    = "reply"
	eventError    = "error"
)

// event is a line of a stream.
type event struct {
	Event    string          `json:"event"`
	Call     string          `json:"call,omitempty"`
	Service  string          `json:"service,omitempty"`
	PID      int             `json:"pid,omitempty"`
	Progress *api.Progress   `json:"progress,omitempty"`
	Reply    json.RawMessage `json:"reply,omitempty"`
	Failure  *failure        `json:"failure,omitempty"`
}

// streamKey has the identity, so that nobody can stop another's call.
type streamKey struct{ identity, id string }

// stream makes a call, and writes its events as they come. The call never waits
// for the client: a write that fails or times out cancels the request's context.
func (s *Server) stream(w http.ResponseWriter, r *http.Request, identity string, call func(context.Context) (any, error)) {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	key := streamKey{identity, rand.Text()}
	s.streams.Store(key, cancel)
	defer s.streams.Delete(key)

	events, last := make(chan event, 64), make(chan event, 1)
	go func() {
		last <- lastEvent(call(api.WithObserver(ctx, observe(events, r.URL.Query().Has("progress")))))
	}()

	w.Header().Set("Content-Type", streamType)
	encoder := json.NewEncoder(w)
	write := func(e event) {
		_ = encoder.Encode(e)
		if http.NewResponseController(w).Flush() != nil {
			cancel()
		}
	}
	write(event{Event: eventStarted, Call: key.id})
	for {
		select {
		case e := <-events:
			write(e)
		case e := <-last:
			for range len(events) {
				write(<-events)
			}
			write(e)
			return
		}
	}
}

func observe(events chan event, withProgress bool) api.Observer {
	offer := func(e event) {
		select {
		case events <- e:
		default:
		}
	}
	o := api.Observer{
		Running:  func() { offer(event{Event: eventRunning}) },
		Attached: func(service string, pid int) { offer(event{Event: eventAttached, Service: service, PID: pid}) },
		Indexing: func() { offer(event{Event: eventIndexing}) },
	}
	if withProgress {
		o.Progress = func(p api.Progress) {
			// The rest of the queue is for the few events that a client must not miss.
			if len(events) < cap(events)/8 {
				offer(event{Event: eventProgress, Progress: &p})
			}
		}
	}
	return o
}

func lastEvent(reply any, err error) event {
	if err != nil {
		return event{Event: eventError, Failure: classify(err)}
	}
	encoded, err := json.Marshal(reply)
	if err != nil {
		return event{Event: eventError, Failure: unencodable(err)}
	}
	return event{Event: eventReply, Reply: encoded}
}

// stopStream does to a streamed call what Ctrl-C does to a command.
func (s *Server) stopStream(w http.ResponseWriter, r *http.Request, g guard) error {
	cancel, found := s.streams.Load(streamKey{g.caller.Name, r.PathValue("id")})
	if !found {
		return fail(http.StatusNotFound, "%s has no such call in progress", g.caller.Name)
	}
	cancel.(context.CancelFunc)()
	sendJSON(w, http.StatusOK, api.Empty{})
	return nil
}
