package server

import (
	"bytes"
	"context"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"time"

	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/api"
)

const (
	// stopPatience is how long a call that was told to stop has to reply.
	stopPatience  = 30 * time.Second
	maxReplyBytes = 1 << 30
)

// Client is an api.Backend whose engine is a daemon's. It is safe for
// concurrent use.
type Client struct {
	name, base, token string
	transport         *http.Transport
	patience          time.Duration
	toColony          bool
}

func (c *Client) String() string { return c.name }

// Local reports whether the daemon is reached by a socket.
func (c *Client) Local() bool { return c.token == "" }

// Status asks the daemon about itself.
func (c *Client) Status(ctx context.Context) (status Status, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, stopPatience, errors.New("it does not answer"))
	defer cancel()
	body, err := c.send(ctx, http.MethodGet, "status", nil, nil)
	if err != nil {
		return status, err
	}
	defer body.Close()
	if err := json.NewDecoder(io.LimitReader(body, MaxRequestBytes)).Decode(&status); err != nil {
		return status, c.garbled(err)
	}
	return status, nil
}

// Call implements api.Backend. As with an Engine, the end of ctx ends a
// measurement early and is no error: the daemon is told, and still replies.
func (c *Client) Call(ctx context.Context, name string, request, reply any) error {
	encoded, err := json.Marshal(request)
	if err != nil {
		return advice.Invalid.Errorf("the request cannot be sent: %w", err)
	} else if len(encoded) > MaxRequestBytes {
		return errTooLarge
	}
	wire, hangUp := context.WithCancelCause(context.WithoutCancel(ctx))
	defer hangUp(nil)
	started := make(chan string, 1)
	defer context.AfterFunc(ctx, func() { c.stop(wire, hangUp, started) })()

	observer := api.ObserverOf(ctx)
	if observer.Progress != nil {
		name += "?progress"
	}
	body, err := c.send(wire, http.MethodPost, name, encoded, nil)
	if err != nil {
		return err
	}
	defer body.Close()
	for decoder := json.NewDecoder(io.LimitReader(body, maxReplyBytes)); ; {
		var e event
		if err := decoder.Decode(&e); wire.Err() != nil {
			return context.Cause(wire)
		} else if errors.As(err, new(*json.SyntaxError)) {
			return c.garbled(err)
		} else if err != nil {
			return fmt.Errorf("the daemon at %s went away during the call (%w); see its log, and try again", c.name, err)
		}
		switch {
		case e.Event == eventStarted && len(started) == 0:
			started <- e.Call
		case e.Event == eventError && e.Failure != nil:
			return e.Failure.received()
		case e.Event == eventReply:
			_, _ = decoder.Token() // the body's end frees the connection for the next call
			if err := json.Unmarshal(e.Reply, reply); err != nil {
				return c.garbled(err)
			}
			return nil
		default:
			e.tell(observer)
		}
	}
}

// stop asks the daemon to end a call. If that does not bring the reply in time
// it hangs up, which ends the call too.
func (c *Client) stop(wire context.Context, hangUp context.CancelCauseFunc, started <-chan string) {
	wire, cancel := context.WithTimeout(wire, c.patience)
	defer cancel()
	select {
	case id := <-started:
		if body, err := c.send(wire, http.MethodPost, "calls/"+id+"/stop", nil, nil); err == nil {
			body.Close()
		}
	case <-wire.Done():
	}
	<-wire.Done()
	hangUp(fmt.Errorf("%w, and the daemon at %s did not reply within %v; it stores what it has measured", context.Canceled, c.name, c.patience))
}

func (e *event) tell(o api.Observer) {
	switch {
	case e.Event == eventRunning && o.Running != nil:
		o.Running()
	case e.Event == eventAttached && o.Attached != nil:
		o.Attached(e.Service, e.PID)
	case e.Event == eventProgress && o.Progress != nil && e.Progress != nil:
		o.Progress(*e.Progress)
	case e.Event == eventIndexing && o.Indexing != nil:
		o.Indexing()
	}
}

// send returns the body of a successful response.
func (c *Client) send(ctx context.Context, method, route string, body []byte, header http.Header) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.base+apiPrefix+route, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	maps.Copy(request.Header, header)
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Accept", streamType)
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	response, err := c.transport.RoundTrip(request)
	orAlone := advice.Optional(", or give %v to work alone", advice.DB)
	switch {
	case errors.Is(err, ErrNoDaemon):
		return nil, advice.Errorf("%w at %s; start one with `sudo probe serve`%v", err, c.name, orAlone)
	case errors.Is(err, ErrUntrusted):
		return nil, fmt.Errorf("the socket %s is not trusted, because %w; name it with --server to use it", c.name, err)
	case errors.As(err, new(x509.UnknownAuthorityError)) && c.toColony:
		return nil, fmt.Errorf("%s: %w; set colony.ca_file to its authority's certificate", c.name, err)
	case err != nil && c.toColony:
		return nil, fmt.Errorf("%s does not answer: %w", c.name, err)
	case errors.As(err, new(x509.UnknownAuthorityError)):
		return nil, fmt.Errorf("the daemon at %s: %w; set $SSL_CERT_FILE to its authority's certificate", c.name, err)
	case err != nil:
		return nil, advice.Errorf("cannot use the daemon at %s: %w; check that it runs%v", c.name, err, orAlone)
	case response.StatusCode == http.StatusOK:
		return response.Body, nil
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(io.LimitReader(response.Body, MaxRequestBytes))
	f := &failure{Status: response.StatusCode}
	if json.Unmarshal(text, f) != nil || f.Message == "" {
		return nil, c.garbled(fmt.Errorf("%s: %.100q", response.Status, bytes.TrimSpace(text)))
	}
	return nil, f.received()
}

func (c *Client) garbled(err error) error {
	return fmt.Errorf("%s does not answer as probe's daemon does (%w); check the address", c.name, err)
}
