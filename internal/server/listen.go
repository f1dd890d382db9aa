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
	address, err := net.ResolveTCPAddr("tcp", settings.Listen)
	if err != nil {
		return nil, "", fmt.Errorf("cannot listen on %q: %w; give an address like 127.0.0.1:7070", settings.Listen, err)
	}
	if !policy.HasTokens() {
		return nil, "", fmt.Errorf("callers on %s would need a token, and none is configured; add one under access.tokens, or leave out --listen", settings.Listen)
	}
	var secure *tls.Config
	if files := settings.TLS; files.Certificate != "" || files.Key != "" {
		err := user.Do(func() error {
			pair, err := tls.LoadX509KeyPair(files.Certificate, files.Key)
			secure = &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12, NextProtos: []string{"http/1.1"}}
			return err
		})
		if err != nil {
			return nil, "", fmt.Errorf("serve.tls: %w; give a certificate and its key, as PEM files", err)
		}
	} else if !address.IP.IsLoopback() {
		return nil, "", fmt.Errorf("%s is not a loopback address, so tokens would cross the network in the clear; set serve.tls.certificate and serve.tls.key, or listen on 127.0.0.1", settings.Listen)
	}
	l, err := net.ListenTCP("tcp", address)
	if err != nil {
		return nil, "", fmt.Errorf("%w; give --listen another address", err)
	}
	// A certificate is for the name that was given, and port 0 has now been chosen.
	url = l.Addr().String()
	if host, _, _ := strings.Cut(settings.Listen, ":"); host != "" && host[0] != '[' {
		url = fmt.Sprint(host, ":", l.Addr().(*net.TCPAddr).Port)
	}
	if secure == nil {
		return limit(l), "http://" + url, nil
	}
	return tls.NewListener(limit(l), secure), "https://" + url, nil
}
