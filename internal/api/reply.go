package api

import (
	"slices"
	"time"

	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/dwarf"
)

// Notes is part of every reply.
type Notes struct {
	Warnings []string `json:"warnings,omitempty"`
	// Failed means that a step after the measuring failed, such as storing it. The reply
	// is given all the same, because it may be the only copy. A warning has the cause.
	Failed bool `json:"failed,omitempty"`
	// NextSteps are the calls that the recommendation advises, and then those of the warnings.
	NextSteps []advice.Step `json:"next_steps,omitzero"`
	// Advice has the parts of those of the reply's messages that name a step or an option.
	// The messages themselves are in the command line's words. Other front ends find
	// their parts with TextOf, and put them into their own.
	Advice []advice.Text `json:"advice,omitempty"`
}

// Noted is any reply.
type Noted interface{ Noted() *Notes }

// Noted returns the reply's notes.
func (n *Notes) Noted() *Notes { return n }

// Say returns a message for some field of the reply, and keeps its parts.
func (n *Notes) Say(t advice.Text) string {
	t = slices.Clone(t)
	for i := range t {
		t[i].Words = dwarf.Abbreviate(t[i].Words)
	}
	if !t.Plain() {
		n.Advice = append(n.Advice, t)
	}
	return t.String()
}

// TextOf returns the parts of one of the reply's messages.
func (n *Notes) TextOf(message string) advice.Text {
	for _, t := range n.Advice {
		if t.String() == message {
			return t
		}
	}
	return advice.Text{{Words: message}}
}

// Recommend is Say for the reply's recommendation, whose steps are the first next steps.
func (n *Notes) Recommend(t advice.Text) string {
	n.NextSteps = t.Steps()
	return n.Say(t)
}

// Warn adds a warning, which it formats as advice.Textf does.
func (n *Notes) Warn(format string, args ...any) {
	n.Warnings = append(n.Warnings, n.Say(advice.Textf(format, args...)))
}

// Fail notes the failure of a step that the reply does not depend on.
func (n *Notes) Fail(err error) {
	n.Warn("%v", err)
	n.Failed = true
}

// AddWarnings appends those of other notes.
func (n *Notes) AddWarnings(other Notes) {
	n.Warnings, n.Advice = append(n.Warnings, other.Warnings...), append(n.Advice, other.Advice...)
}

// Clone returns a copy that shares no list with n.
func (n *Notes) Clone() Notes {
	return Notes{slices.Clone(n.Warnings), n.Failed, slices.Clone(n.NextSteps), slices.Clone(n.Advice)}
}

// ListSteps completes NextSteps, and makes them calls about the reply's service.
func (n *Notes) ListSteps(service string) {
	advised := slices.Clone(n.NextSteps)
	for _, warning := range n.Warnings {
		advised = append(advised, n.TextOf(warning).Steps()...)
	}
	n.NextSteps = []advice.Step{}
	for _, step := range advised {
		step = step.About(service)
		if !slices.ContainsFunc(n.NextSteps, func(other advice.Step) bool { return other.String() == step.String() }) {
			n.NextSteps = append(n.NextSteps, step)
		}
	}
}

// Selection says which stored data a query reads.
type Selection struct {
	// Service defaults to the one stored last.
	Service string `json:"service"`
	// OrProcess lets Service also be a pid or a process's name, which is indexed
	// on first use.
	OrProcess bool `json:"or_process,omitempty"`
	// Build is a build ID or its start. It defaults to the service's newest.
	Build string `json:"build,omitempty"`
	// Host leaves out what was measured on others. Build then defaults to the last
	// one that was measured there.
	Host string `json:"host,omitempty"`
	// Since defaults to the contribution window before the build's latest
	// measurement ended.
	Since time.Time `json:"since,omitzero"`
	// Until leaves out what was measured later. Build then defaults to the last one
	// that was measured before it.
	Until time.Time `json:"until,omitzero"`
}

// Selected returns the selection of a request that embeds one.
func (s Selection) Selected() Selection { return s }

// Period says what a reply's measurements are of.
type Period struct {
	BuildID string    `json:"build_id"`
	From    time.Time `json:"from,omitzero"`
	To      time.Time `json:"to,omitzero"`
}
