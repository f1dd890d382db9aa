package server

import (
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/probe/probe/internal/access"
)

const (
	// maxPeerConns bounds the connections of one uid or one address, and maxConns
	// those of a listener, apart from root's.
	maxPeerConns = 128
	maxConns     = 1024
	// A colony allows this many times more, because each agent holds two.
	colonyScale = 48
	// A client that takes less than writeChunk in writeTimeout has stopped reading.
	writeChunk   = 32 << 10
	writeTimeout = 10 * time.Second
	// A host that acknowledges nothing for this long has vanished.
	silenceTimeout = 45 * time.Second
)

// limited is a listener that closes the connections that are too many.
type limited struct {
	net.Listener
	writeTimeout time.Duration
	scale        int // of the bounds on connections

	mu     sync.Mutex
	byPeer map[string]int
	total  int
}

func limit(l net.Listener) *limited {
	return &limited{Listener: l, writeTimeout: writeTimeout, scale: 1, byPeer: map[string]int{}}
}

const rootPeer = "uid 0"

func (l *limited) Accept() (net.Conn, error) {
	for {
		accepted, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		c := &conn{Conn: accepted, writeTimeout: l.writeTimeout}
		var peer string
		switch accepted := accepted.(type) {
		case *net.UnixConn:
			uid, _ := access.PeerUID(accepted) // a failure shows again in Peer
			peer = fmt.Sprint("uid ", uid)
			// Looking up a user's name may wait for a directory server, so not here.
			c.peer = sync.OnceValues(func() (access.Caller, error) { return access.Peer(accepted) })
		case *net.TCPConn:
			peer = accepted.RemoteAddr().(*net.TCPAddr).IP.String()
			noticeSilence(accepted, silenceTimeout)
		}
		if l.enter(peer) {
			c.release = sync.OnceFunc(func() { l.leave(peer) })
			return c, nil
		}
		accepted.Close()
	}
}

func (l *limited) enter(peer string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byPeer[peer] >= l.scale*maxPeerConns || l.total >= l.scale*maxConns && peer != rootPeer {
		return false
	}
	l.byPeer[peer]++
	l.total++
	return true
}

func (l *limited) leave(peer string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.byPeer[peer]--
	if l.byPeer[peer] == 0 {
		delete(l.byPeer, peer)
	}
	l.total--
}

// noticeSilence bounds the wait for keep-alive probes, which Go turns on, and
// for unacknowledged data, which Linux would resend for 15 minutes.
func noticeSilence(c *net.TCPConn, after time.Duration) {
	if raw, err := c.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(after.Milliseconds()))
		})
	}
}

// conn is an accepted connection, on which no write waits for long.
type conn struct {
	net.Conn
	peer         func() (access.Caller, error) // nil on TCP
	writeTimeout time.Duration
	release      func()
}

func (c *conn) Write(p []byte) (written int, err error) {
	for chunk := range slices.Chunk(p, writeChunk) {
		_ = c.SetWriteDeadline(time.Now().Add(c.writeTimeout))
		n, err := c.Conn.Write(chunk)
		written += n
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

// CloseWrite lets net/http deliver a refusal to a client that is still sending.
func (c *conn) CloseWrite() error { return c.Conn.(interface{ CloseWrite() error }).CloseWrite() }

func (c *conn) Close() error {
	c.release()
	return c.Conn.Close()
}
