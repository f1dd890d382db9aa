package access

import (
	"bytes"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"syscall"

	"github.com/probe/probe/internal/config"
)

// The bounds of a token's length, in bytes.
const (
	minToken = 16
	maxToken = 4096
)

type token struct {
	name string
	hash [sha256.Size]byte
}

// addToken adds a token that has passed config's checks.
func (p *Policy) addToken(given config.Token) error {
	t := token{name: given.Name}
	if given.File != "" {
		secret, err := ReadToken(given.File)
		if err != nil {
			return err
		}
		t.hash = sha256.Sum256(secret)
	} else if _, err := hex.Decode(t.hash[:], []byte(given.SHA256)); err != nil {
		return err
	}
	for _, other := range p.tokens {
		if other.hash == t.hash {
			return fmt.Errorf("it has the secret of the earlier token %q; give each its own", other.name)
		}
	}
	p.tokens = append(p.tokens, t)
	return nil
}

// ReadToken reads a token from a file, which other users must have no access to.
func ReadToken(path string) ([]byte, error) {
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if info, err := f.Stat(); err == nil && info.Mode().Perm()&0o006 != 0 {
		return nil, fmt.Errorf("%s is open to every user; run `chmod 600` on it", path)
	}
	secret, err := io.ReadAll(io.LimitReader(f, maxToken+1))
	if err != nil {
		return nil, err
	}
	whole := len(secret) <= maxToken
	secret = bytes.TrimSpace(bytes.TrimPrefix(secret, []byte("\ufeff")))
	if !whole || len(secret) < minToken || bytes.ContainsAny(secret, "\r\n") {
		return nil, fmt.Errorf("%s must hold one line of %d to %d characters; `openssl rand -hex 32` makes one", path, minToken, maxToken)
	}
	return secret, nil
}

// HasTokens reports whether any caller could be authenticated.
func (p *Policy) HasTokens() bool { return len(p.tokens) > 0 }

// Authenticate returns the caller who holds a bearer token. It takes the same time
// however nearly the secret matches, and whichever token it matches.
func (p *Policy) Authenticate(secret string) (c Caller, known bool) {
	hash, found := sha256.Sum256([]byte(secret)), -1
	for i, t := range p.tokens {
		found = subtle.ConstantTimeSelect(subtle.ConstantTimeCompare(hash[:], t.hash[:]), i, found)
	}
	if found < 0 || secret == "" {
		return Caller{UID: Nobody}, false
	}
	name := p.tokens[found].name
	return Caller{Name: "token:" + name, UID: Nobody, Token: name}, true
}
