package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/engine"
)

// statusCancelled is nginx's code for a call that its client gave up.
const statusCancelled = 499

// failure is an error as it crosses the API. Its status carries its class.
type failure struct {
	Message string `json:"error"`
	Status  int    `json:"status"`
	// RetryAfter is in seconds.
	RetryAfter int `json:"retry_after,omitempty"`
}

func fail(status int, format string, args ...any) *failure {
	return &failure{Message: fmt.Sprintf(format, args...), Status: status}
}

func (f *failure) Error() string { return f.Message }

// Unwrap gives a client the class of error that an engine of its own would have.
func (f *failure) Unwrap() error {
	switch f.Status {
	case http.StatusBadRequest, http.StatusRequestEntityTooLarge:
		return engine.BadRequest("%s", f.Message)
	case http.StatusUnauthorized, http.StatusForbidden:
		return engine.ErrDenied
	case statusCancelled:
		return context.Canceled
	}
	return nil
}

func classify(err error) *failure {
	if f, ok := errors.AsType[*failure](err); ok {
		return f
	}
	f := &failure{Message: err.Error(), Status: http.StatusUnprocessableEntity}
	switch limit, limited := errors.AsType[*access.LimitError](err); {
	case limited:
		f.Status, f.RetryAfter = http.StatusTooManyRequests, int(limit.Wait.Seconds())
	case errors.Is(err, engine.ErrDenied):
		f.Status = http.StatusForbidden
	case errors.As(err, new(engine.RequestError)):
		f.Status = http.StatusBadRequest
	case errors.Is(err, context.Canceled):
		f.Status = statusCancelled
	}
	return f
}

// outcome is the audit log's word for the failure.
func (f *failure) outcome() string {
	switch f.Status {
	case http.StatusUnauthorized:
		return "unauthenticated"
	case http.StatusForbidden:
		return "denied"
	case http.StatusTooManyRequests:
		return "limited"
	case statusCancelled:
		return "cancelled"
	case http.StatusUnprocessableEntity, http.StatusInternalServerError, http.StatusServiceUnavailable:
		return "failed"
	}
	return "invalid"
}

func (f *failure) send(w http.ResponseWriter) {
	if f.RetryAfter > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(f.RetryAfter))
	}
	sendJSON(w, f.Status, f)
}

func sendJSON(w http.ResponseWriter, status int, value any) {
	body, err := json.Marshal(value)
	if err != nil {
		unencodable(err).send(w)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(append(body, '\n'))
}

func unencodable(err error) *failure {
	return fail(http.StatusInternalServerError, "the reply cannot be written as JSON, which is a bug in probe: %v", err)
}
