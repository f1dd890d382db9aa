package api

import (
	"cmp"
	"time"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/advice"
)

// The operations of debug sessions, which time a function in the background.
var (
	// StartSession begins a session, which outlives the call. At a colony it runs on the
	// agents that watch the service.
	StartSession = define[SessionRequest, StartSessionReply]("StartSession", access.Probe)
	// GetSession gives a session's results so far.
	GetSession = define[SessionID, SessionReply]("GetSession", access.Probe)
	// AwaitSession waits for a session's end. If the context ends first it stops the
	// session, so a client that keeps this call open takes its probes with it.
	AwaitSession = define[SessionID, SessionReply]("AwaitSession", access.Probe)
	// StopSession ends a session. For one that has ended, it is GetSession.
	StopSession = define[SessionID, SessionReply]("StopSession", access.Probe)
	// ListSessions lists the sessions that the caller may use.
	ListSessions = define[SessionsRequest, SessionsReply]("ListSessions", access.Probe)
)

// SessionRequest asks to time a function in the background.
type SessionRequest struct {
	// Service is a stored service, a pid or a process's name. It may be left out
	// if there is one service.
	Service  string `json:"service"`
	Host     string `json:"host,omitempty"` // as for an AttachRequest
	Function string `json:"function"`
	TimingOptions
}

// Check refuses a request that is wrong in itself. It also fills in the default duration.
func (req *SessionRequest) Check() error {
	req.Duration = cmp.Or(req.Duration, time.Minute)
	if err := req.check(1); err != nil {
		return err
	}
	if req.Function == "" {
		return advice.Invalid.Errorf("name the function to time")
	}
	return nil
}

// SessionInfo says what a debug session times, and until when.
type SessionInfo struct {
	SessionID   string    `json:"session_id"`
	ServiceName string    `json:"service_name"`
	PID         int       `json:"pid"`
	Hosts       []string  `json:"hosts,omitempty"` // as in an AttachReply
	Function    string    `json:"function"`
	Offset      *uint64   `json:"offset"`
	Status      string    `json:"status"` // active, expired or stopped
	StartedAt   time.Time `json:"started_at"`
	ExpiresAt   time.Time `json:"expires_at"`
}

// StartSessionReply describes a session that has begun.
type StartSessionReply struct {
	SessionInfo
	Notes
}

// SessionID names a debug session.
type SessionID struct {
	SessionID string `json:"session_id"`
}

// SessionReply is what a session has measured so far.
type SessionReply struct {
	ServiceName string `json:"service_name"`
	Period
	TraceResult
	Notes
}

// SessionsRequest asks for debug sessions.
type SessionsRequest struct {
	Service string `json:"service"`
	Status  string `json:"status"` // active (the default), expired (which takes in stopped) or all
}

// SessionsReply lists sessions, the newest first.
type SessionsReply struct {
	Sessions []SessionInfo `json:"sessions"`
	Omitted  int           `json:"omitted,omitempty"`
	Notes
}
