package server

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/advice"
)

const dialTimeout = 10 * time.Second

var (
	// ErrNoDaemon means that nothing listens on a socket.
	ErrNoDaemon = errors.New("no daemon answers")
	// ErrUntrusted means that a socket is served by neither root nor the user.
	ErrUntrusted = errors.New("it is served by another user")
)

// NewClient returns a client of the daemon at a socket's path or at an http or
// https URL. The token is for a URL. It does not connect yet.
func NewClient(address, token string) (*Client, error) {
	if path, _ := strings.CutPrefix(address, "unix://"); !strings.Contains(path, "://") {
		return socketClient(path, func(int) bool { return true }), nil
	}
	u, ok := parseDaemonURL(address)
	token = strings.TrimSpace(token)
	switch {
	case !ok:
		return nil, advice.Invalid.Errorf("--server takes a socket's path, or a URL like https://host:7070")
	case u.Scheme == "http" && !isLoopback(u.Hostname()):
		return nil, advice.Invalid.Errorf("a token would cross the network to %s in the clear; use https", u.Host)
	case token == "":
		return nil, advice.Invalid.Errorf("the daemon at %s needs a token; set $PROBE_TOKEN", address)
	}
	// ProxyFromEnvironment leaves out loopback, but not under every spelling.
	transport := &http.Transport{DialContext: (&net.Dialer{Timeout: dialTimeout}).DialContext, TLSHandshakeTimeout: dialTimeout}
	if !isLoopback(u.Hostname()) {
		transport.Proxy = http.ProxyFromEnvironment
	}
	return newClient(address, strings.TrimRight(address, "/"), token, transport), nil
}

func parseDaemonURL(address string) (_ *url.URL, ok bool) {
	u, err := url.Parse(address)
	return u, err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Host != "" && u.User == nil && u.RawQuery == ""
}

// NewColonyClient returns an agent's client. If authorities is not nil, it trusts
// those alone.
func NewColonyClient(address, token string, authorities *x509.CertPool) (*Client, error) {
	if _, ok := parseDaemonURL(address); !ok {
		return nil, advice.Invalid.Errorf("--colony takes a URL like https://colony.example.com:7070")
	} else if strings.TrimSpace(token) == "" {
		return nil, advice.Invalid.Errorf("the colony at %s needs a token; set colony.token_file in the configuration, or $PROBE_TOKEN", address)
	}
	c, err := NewClient(address, token)
	if err != nil {
		return nil, err
	}
	c.toColony, c.transport.TLSClientConfig = true, &tls.Config{RootCAs: authorities, MinVersion: tls.VersionTLS12}
	// Across a partition, Linux would go on resending for 15 minutes, ever more rarely.
	dial := c.transport.DialContext
	c.transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err == nil {
			noticeSilence(conn.(*net.TCPConn), dialTimeout)
		}
		return conn, err
	}
	// Reports are a minute apart, so most need a new connection.
	c.transport.TLSClientConfig.ClientSessionCache = tls.NewLRUClientSessionCache(1)
	return c, nil
}

// NewOwnerCheckedClient is NewClient for a socket that the user did not name, which
// anyone might have made. It talks only to root, to the process's own user or
// to the invoker, and otherwise fails with ErrUntrusted.
func NewOwnerCheckedClient(path string, invoker access.User) *Client {
	return socketClient(path, func(uid int) bool {
		return uid == 0 || uid == os.Geteuid() || invoker.Credential != nil && uid == int(invoker.Credential.Uid)
	})
}

func socketClient(path string, trusted func(uid int) bool) *Client {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		c, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "unix", path)
		if errors.Is(err, syscall.ENOENT) || errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, syscall.ENOTDIR) {
			return nil, ErrNoDaemon
		} else if err != nil {
			return nil, err
		}
		uid, err := access.PeerUID(c.(*net.UnixConn))
		if err == nil && !trusted(uid) {
			err = fmt.Errorf("%w (uid %d)", ErrUntrusted, uid)
		}
		if err != nil {
			c.Close()
			return nil, err
		}
		return c, nil
	}
	return newClient(path, "http://localhost", "", &http.Transport{DialContext: dial})
}

func newClient(name, base, token string, transport *http.Transport) *Client {
	// The daemon must not be the one to close, just as a call sets out.
	transport.IdleConnTimeout = idleTimeout / 2
	// A bare transport follows no redirect, which could take the token elsewhere.
	return &Client{name: name, base: base, token: token, transport: transport, patience: stopPatience}
}
