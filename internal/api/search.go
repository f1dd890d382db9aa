package api

import (
	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/advice"
)

// SearchFunctions ranks a service's functions for some words.
var SearchFunctions = define[SearchRequest, SearchReply](advice.OpSearch, access.Read, limited, needsDiscovery)

// SearchRequest asks for the functions that best match some words.
type SearchRequest struct {
	Selection
	Query   string `json:"query"`
	Limit   int    `json:"limit"` // zero is the configured default
	Explain bool   `json:"explain,omitempty"`
}

// SearchReply has the matches, best first.
type SearchReply struct {
	ServiceName string         `json:"service_name"`
	Query       string         `json:"query"`
	Results     []SearchResult `json:"results"`
	Omitted     int            `json:"omitted,omitempty"`
	Notes
}

// SearchResult is one match.
type SearchResult struct {
	Function
	Score       float64     `json:"score"`
	Reason      string      `json:"reason"`
	Explanation []ScorePart `json:"explanation,omitempty"`
}

// ScorePart is a term of a score, or a factor if it Multiplies.
type ScorePart struct {
	Name       string  `json:"name"`
	Value      float64 `json:"value"`
	Multiplies bool    `json:"multiplies,omitempty"`
}
