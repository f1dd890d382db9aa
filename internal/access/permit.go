package access

import "github.com/probe/probe/internal/advice"

// Permit is a caller's standing in one operation. The zero Permit allows nothing.
type Permit struct {
	Caller Caller
	// Right is the one that Allows asks about. It is what the operation declares.
	Right Right

	policy       *Policy
	unrestricted bool
}

// Unrestricted allows everything. It is for work outside a daemon, and for the daemon's own.
var Unrestricted = Permit{Right: Probe, unrestricted: true}

// Permit returns a caller's permit under the policy.
func (p *Policy) Permit(c Caller) Permit { return Permit{Caller: c, Right: Read, policy: p} }

// For returns the permit as it asks about another right.
func (p Permit) For(right Right) Permit {
	p.Right = right
	return p
}

// Restricted reports whether a policy applies.
func (p Permit) Restricted() bool { return !p.unrestricted }

// Allows reports whether the caller has the right over a service, whose processes belong to owner.
func (p Permit) Allows(service string, owner int) bool {
	return p.unrestricted || p.policy != nil && p.policy.Allows(p.Caller, p.Right, service, owner)
}

// Refuse returns the error for something that the caller may not do.
func (p Permit) Refuse(format string, args ...any) error {
	return advice.Denied.Errorf("permission denied: %s may not %v; ask for a grant under `access.grants` in the daemon's configuration",
		p.Caller.Name, advice.Textf(format, args...))
}
