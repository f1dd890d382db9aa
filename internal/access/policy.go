package access

import "github.com/probe/probe/internal/config"

// Nobody is the owner of what belongs to no single user, and the uid of a caller
// who is not local.
const Nobody = -1

// Caller is who sent the daemon a request.
type Caller struct {
	// Name is the identity that is audited and limited: "user:NAME" or "token:NAME".
	Name   string
	UID    int // Nobody for a token
	Groups []uint32
	Token  string
	PID    int
	// Files is the user as whom paths may be opened for the caller. It is nil if
	// the caller sees other files than the daemon does.
	Files *User
}

// Right is something that a caller may do with a service.
type Right string

// The rights. Neither implies the other.
const (
	Read  Right = "read"
	Probe Right = "probe"
)

// Policy decides what callers may do.
type Policy struct{ settings config.Access }

// NewPolicy resolves the names and tokens in the settings.
func NewPolicy(settings config.Access) (*Policy, error) { return &Policy{settings}, nil }

// Allows reports whether a caller has a right over a service whose processes
// belong to owner.
func (p *Policy) Allows(c Caller, right Right, service string, owner int) bool {
	return c.UID == 0 || bool(p.settings.OwnProcesses) && c.UID != Nobody && c.UID == owner
}
