package api

import "time"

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
