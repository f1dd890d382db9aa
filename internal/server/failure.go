package server

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/advice"
)

// statusCancelled is nginx's code for a call that its client gave up.
const statusCancelled = 499

// failure is an error as it crosses the API.
type failure struct {
	advice.Failure
	Status int `json:"status"`
	// RetryAfter is in seconds.
	RetryAfter int `json:"retry_after,omitempty"`
}

// statuses has the HTTP status of each code that has its own. The rest are sent as 422.
var statuses = map[advice.Code]int{
	advice.Invalid: http.StatusBadRequest, advice.Unauthenticated: http.StatusUnauthorized, advice.Denied: http.StatusForbidden,
	advice.Limited: http.StatusTooManyRequests, advice.Cancelled: statusCancelled,
}

// codeOf returns the code that a status stands for.
func codeOf(status int) advice.Code {
	for code, its := range statuses {
		if its == status {
			return code
		}
	}
	if status == http.StatusRequestEntityTooLarge {
		return advice.Invalid
	}
	return advice.Failed
}

func fail(status int, format string, args ...any) *failure {
	return &failure{Failure: advice.Failure{Message: fmt.Sprintf(format, args...), Code: codeOf(status)}, Status: status}
}

// Unwrap gives a client the message's parts.
func (f *failure) Unwrap() error { return &f.Failure }

// received returns a failure that a daemon has sent. An older one sends a status and no code.
func (f *failure) received() error {
	f.Code = cmp.Or(f.Code, codeOf(f.Status))
	return f
}

func classify(err error) *failure {
	if f, ok := errors.AsType[*failure](err); ok {
		return f
	}
	f := &failure{Failure: advice.Flatten(err)}
	if limit, limited := errors.AsType[*access.LimitError](err); limited {
		f.Code, f.RetryAfter = advice.Limited, int(limit.Wait.Seconds())
	}
	f.Status = cmp.Or(statuses[f.Code], http.StatusUnprocessableEntity)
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
