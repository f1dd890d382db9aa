package server

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/config"
)

// maxSocketPath is the room in a sockaddr_un, less the final zero.
const maxSocketPath = len(unix.RawSockaddrUnix{}.Path) - 1

// ListenSocket listens, with a user's rights, on a socket that everyone may
// connect to. Closing the listener removes it. It changes the process's umask
// for a moment, so nothing else should be creating files.
func ListenSocket(path string, user access.User) (net.Listener, error) {
	if len(path) > maxSocketPath {
		return nil, fmt.Errorf("a socket's path has at most %d bytes, and %s has %d; give --socket a shorter one", maxSocketPath, path, len(path))
	}
	var l *net.UnixListener
	err := user.Do(func() (err error) {
		if err := removeStale(path); err != nil {
			return err
		}
		// A chmod afterwards would follow whatever had taken the path by then.
		defer syscall.Umask(syscall.Umask(0o022))
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		syscall.Umask(0o111)
		l, err = net.ListenUnix("unix", &net.UnixAddr{Name: path, Net: "unix"})
		return err
	})
	if err != nil {
		return nil, err
	}
	return limit(socket{l, user}), nil
}

type socket struct {
	*net.UnixListener
	user access.User
}

func (s socket) Close() error { return s.user.Do(s.UnixListener.Close) }

// removeStale removes a socket that a killed daemon left behind.
func removeStale(path string) error {
	info, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case info.Mode().Type() != fs.ModeSocket:
		return fmt.Errorf("%s is not a socket, and was left as it is; give --socket another path", path)
	}
	c, err := net.DialTimeout("unix", path, time.Second)
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
		return os.Remove(path)
	case err == nil:
		c.Close()
	case !errors.Is(err, syscall.EAGAIN): // which is a full backlog
		return err
	}
	return fmt.Errorf("a daemon is already serving on %s; stop it, or give --socket another path", path)
}

// ListenTCP listens at settings.Listen, and reads TLS's files with a user's rights.
// It also returns the URL that it serves.
func ListenTCP(settings config.Serve, policy *access.Policy, user access.User) (_ net.Listener, url string, _ error) {
	if _, err := resolve(settings.Listen); err != nil {
		return nil, "", err
	}
	if !policy.HasTokens() {
		return nil, "", fmt.Errorf("callers on %s would need a token, and none is configured; add one under access.tokens, or leave out --listen", settings.Listen)
	}
	secure, err := loadTLS(settings, user)
	if err != nil {
		return nil, "", err
	}
	l, url, err := listen(settings.Listen, "--listen", secure != nil)
	if err != nil {
		return nil, "", err
	}
	if policy.Grants(access.Report) {
		l.scale = colonyScale
	}
	if secure == nil {
		return l, "http://" + url, nil
	}
	return tls.NewListener(l, secure), "https://" + url, nil
}

// SpanListener is where spans are taken.
type SpanListener struct {
	net.Listener
	Address string
	// TLS is nil on loopback, where no token is needed either.
	TLS *tls.Config
}

// ListenForSpans listens at an address that the named flag gave.
func ListenForSpans(address, flag string, settings config.Serve, policy *access.Policy, user access.User) (s SpanListener, err error) {
	if resolved, err := resolve(address); err == nil && !resolved.IP.IsLoopback() {
		if !policy.Grants(access.Spans) {
			return s, fmt.Errorf("%s is not a loopback address, so senders would need a token; grant one `spans` under access.grants, or give %s an address on 127.0.0.1", address, flag)
		}
		if s.TLS, err = loadTLS(settings, user); err != nil {
			return s, err
		}
	}
	l, address, err := listen(address, flag, s.TLS != nil)
	if err != nil {
		return s, err
	}
	s.Listener, s.Address, l.scale = l, address, colonyScale
	return s, nil
}

// loadTLS returns nil if there is none configured.
func loadTLS(settings config.Serve, user access.User) (secure *tls.Config, err error) {
	if files := settings.TLS; files.Certificate != "" || files.Key != "" {
		err := user.Do(func() error {
			pair, err := tls.LoadX509KeyPair(files.Certificate, files.Key)
			secure = &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12, NextProtos: []string{"http/1.1"}}
			return err
		})
		if err != nil {
			return nil, fmt.Errorf("serve.tls: %w; give a certificate and its key, as PEM files", err)
		}
	}
	return secure, nil
}

func resolve(given string) (*net.TCPAddr, error) {
	resolved, err := net.ResolveTCPAddr("tcp", given)
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %q: %w; give an address like 127.0.0.1:7070", given, err)
	}
	return resolved, nil
}

// listen also returns the address to tell callers.
func listen(given, flag string, secure bool) (_ *limited, address string, _ error) {
	resolved, err := resolve(given)
	if err != nil {
		return nil, "", err
	}
	if !secure && !resolved.IP.IsLoopback() {
		return nil, "", fmt.Errorf("%s is not a loopback address, so tokens would cross the network in the clear; set serve.tls.certificate and serve.tls.key, or listen on 127.0.0.1", given)
	}
	l, err := net.ListenTCP("tcp", resolved)
	if err != nil {
		return nil, "", fmt.Errorf("%w; give %s another address", err, flag)
	}
	// A certificate is for the name that was given, and port 0 has now been chosen.
	address = l.Addr().String()
	if host, _, _ := strings.Cut(given, ":"); host != "" && host[0] != '[' {
		address = fmt.Sprint(host, ":", l.Addr().(*net.TCPAddr).Port)
	}
	return limit(l), address, nil
}
