package api

import (
	"errors"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/store"
)

// IndexBinary stores the functions and static edges of a binary. It needs no privileges.
var IndexBinary = define[IndexRequest, IndexReply](advice.OpIndex, access.Probe)

// IndexRequest asks for the static data of a binary.
type IndexRequest struct {
	Path    string `json:"path"`
	Service string `json:"service"` // defaults to the file's name
	Source  Source `json:"source,omitzero"`
}

// IndexReply says what is stored of a binary.
type IndexReply struct {
	ServiceName string `json:"service_name"`
	BuildID     string `json:"build_id"`
	GoVersion   string `json:"go_version,omitempty"`
	Functions   int    `json:"functions"`
	SourceDir   string `json:"source_dir,omitempty"`
	// Unchanged means that the build was stored already.
	Unchanged bool `json:"unchanged"`
	// Embedded counts the texts that were sent to the embeddings server.
	Embedded int `json:"embedded,omitempty"`
	// Switched means that the service's newest build was another.
	Switched bool `json:"switched,omitempty"`
	// SourceStamp changes with the source that was analysed.
	SourceStamp string `json:"source_stamp,omitempty"`
	Notes
}

// Source says where a binary's source is.
type Source struct {
	// Dir defaults to the paths that the binary records.
	Dir string `json:"dir,omitempty"`
	// None leaves source out.
	None bool `json:"none,omitempty"`
}

// Check refuses a request that is wrong in itself.
func (req *IndexRequest) Check() error {
	return errors.Join(CheckServiceName(req.Service), req.Source.check())
}

func (s Source) check() error {
	if s.Dir != "" && s.None {
		return advice.Invalid.Errorf("--source and --no-source contradict each other; give one")
	}
	return nil
}

// CheckServiceName refuses a name that cannot be stored.
func CheckServiceName(name string) error {
	if len(name) > store.MaxName {
		return advice.Invalid.Errorf("a service's name has at most %d bytes, not %d", store.MaxName, len(name))
	}
	return nil
}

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
