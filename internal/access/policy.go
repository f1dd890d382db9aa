package access

import (
	"fmt"
	"os/user"
	"slices"
	"strings"

	"github.com/probe/probe/internal/config"
)

// Nobody is the owner of what belongs to no single user, and the uid of a caller
// who is not local.
const Nobody = -1

// Caller is who sent the daemon a request.
type Caller struct {
	// Name is the identity that is audited and limited: "user:NAME", "token:NAME"
	// or "colony:NAME".
	Name   string
	UID    int      // Nobody for a token
	Groups []uint32 // the primary one too
	Token  string   // its name, never its secret
	PID    int
	// Address is where a caller on TCP is.
	Address string
	// Files is the user as whom paths may be opened for the caller. It is nil if
	// the caller sees other files than the daemon does.
	Files *User
}

// Right is something that a caller may do with a service.
type Right string

// The rights. None implies another.
const (
	Read  Right = "read"
	Probe Right = "probe"
	// Report is an agent's right to store its measurements, and Spans that of a
	// program to send spans.
	Report Right = "report"
	Spans  Right = "spans"
)

// Policy decides what callers may do.
type Policy struct {
	ownProcesses bool
	tokens       []token
	grants       []grant
}

type grant struct {
	users, groups []uint32
	tokens        []string
	patterns      map[Right][]string
}

// NewPolicy resolves the names and tokens in the settings.
func NewPolicy(settings config.Access) (*Policy, error) {
	if err := settings.CheckTokens(); err != nil {
		return nil, err
	}
	p := &Policy{ownProcesses: bool(settings.OwnProcesses)}
	for _, t := range settings.Tokens {
		if err := p.addToken(t); err != nil {
			return nil, fmt.Errorf("access.tokens: %q: %w", t.Name, err)
		}
	}
	for i, g := range settings.Grants {
		if err := p.addGrant(g); err != nil {
			return nil, fmt.Errorf("access.grants, number %d: %w", i+1, err)
		}
	}
	return p, nil
}

func (p *Policy) addGrant(given config.Grant) (err error) {
	g := grant{tokens: given.Tokens, patterns: map[Right][]string{Read: given.Read, Probe: given.Probe, Report: given.Report, Spans: given.Spans}}
	if g.users, err = resolve(given.Users, userID); err != nil {
		return err
	}
	if g.groups, err = resolve(given.Groups, groupID); err != nil {
		return err
	}
	p.grants = append(p.grants, g)
	return nil
}

func resolve(names []string, lookUp func(string) (string, error)) (ids []uint32, _ error) {
	for _, name := range names {
		id, err := parseID(name)
		if err != nil {
			text, err := lookUp(name)
			if err == nil {
				id, err = parseID(text)
			}
			if err != nil {
				return nil, fmt.Errorf("%w; correct the name, or give the number", err)
			}
		}
		ids = append(ids, id)
	}
	return ids, nil
}

func userID(name string) (string, error) {
	account, err := user.Lookup(name)
	if err != nil {
		return "", err
	}
	return account.Uid, nil
}

func groupID(name string) (string, error) {
	group, err := user.LookupGroup(name)
	if err != nil {
		return "", err
	}
	return group.Gid, nil
}

// Allows reports whether a caller has a right over a service whose processes
// belong to owner.
func (p *Policy) Allows(c Caller, right Right, service string, owner int) bool {
	if c.UID == 0 || p.ownProcesses && (right == Read || right == Probe) && c.UID != Nobody && c.UID == owner {
		return true
	}
	return slices.ContainsFunc(p.grants, func(g grant) bool {
		return g.covers(c) && slices.ContainsFunc(g.patterns[right], func(pattern string) bool { return matches(pattern, service) })
	})
}

// Holds reports whether a caller has a right over any service at all.
func (p *Policy) Holds(c Caller, right Right) bool {
	return c.UID == 0 || slices.ContainsFunc(p.grants, func(g grant) bool { return g.covers(c) && len(g.patterns[right]) > 0 })
}

// Grants reports whether a right is given to any token.
func (p *Policy) Grants(right Right) bool {
	return slices.ContainsFunc(p.grants, func(g grant) bool { return len(g.tokens) > 0 && len(g.patterns[right]) > 0 })
}

// ForColony returns the policy and the identity under which an agent serves a request
// from its colony. They allow reading and probing the services that match the patterns.
func ForColony(patterns []string, name string) (*Policy, Caller) {
	const token = "colony"
	p := &Policy{grants: []grant{{tokens: []string{token}, patterns: map[Right][]string{Read: patterns, Probe: patterns}}}}
	return p, Caller{Name: "colony:" + name, UID: Nobody, Token: token}
}

func (g grant) covers(c Caller) bool {
	if c.UID == Nobody {
		return slices.Contains(g.tokens, c.Token)
	}
	return slices.Contains(g.users, uint32(c.UID)) ||
		slices.ContainsFunc(c.Groups, func(gid uint32) bool { return slices.Contains(g.groups, gid) })
}

// matches reports whether name fits a pattern in which * stands for any text.
// path.Match would stop at the slashes of a name that a module qualifies.
func matches(pattern, name string) bool {
	parts := strings.Split(pattern, "*")
	if len(parts) == 1 {
		return name == pattern
	}
	name, found := strings.CutPrefix(name, parts[0])
	for _, part := range parts[1 : len(parts)-1] {
		if found {
			_, name, found = strings.Cut(name, part)
		}
	}
	return found && strings.HasSuffix(name, parts[len(parts)-1])
}
