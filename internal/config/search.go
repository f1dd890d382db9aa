package config

import (
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// Search is the settings under colony.discovery.search.
type Search struct {
	DefaultLimit Count  `yaml:"default_limit"`
	MaxLimit     Count  `yaml:"max_limit"`
	MinScore     Number `yaml:"min_score"`
	// Strategy is keyword, vector or hybrid once the file is read.
	Strategy   string `yaml:"strategy"`
	Vector     Vector `yaml:"vector"`
	Embeddings struct {
		BatchSize Count `yaml:"batch_size"`
		// RefreshInterval is how often the daemon embeds what still has no vector.
		RefreshInterval Duration `yaml:"refresh_interval"`
	} `yaml:"embeddings"`
}

// The strategies of search.
const (
	Keyword    = "keyword"
	VectorOnly = "vector"
	Hybrid     = "hybrid"
)

// Vector says where embeddings come from.
type Vector struct {
	// Enabled is nil unless it is written, and an endpoint then implies it.
	Enabled    *Switch `yaml:"enabled"`
	Endpoint   string  `yaml:"endpoint"`
	Model      string  `yaml:"model"`
	Dimensions Count   `yaml:"dimensions"`
	Hybrid     struct {
		KeywordWeight Number `yaml:"keyword_weight"`
		VectorWeight  Number `yaml:"vector_weight"`
	} `yaml:"hybrid"`
}

// Count is a whole number that may be written in quotes.
type Count int

// UnmarshalYAML implements yaml.Unmarshaler.
func (c *Count) UnmarshalYAML(node *yaml.Node) error {
	value, err := strconv.Atoi(strings.TrimSpace(node.Value))
	if err != nil {
		return fmt.Errorf("line %d: %q is not a whole number; write it like 1000", node.Line, node.Value)
	}
	*c = Count(value)
	return nil
}

// Switch is true or false, in any of the ways that people write those.
type Switch bool

// UnmarshalYAML implements yaml.Unmarshaler.
func (s *Switch) UnmarshalYAML(node *yaml.Node) error {
	switch strings.ToLower(strings.TrimSpace(node.Value)) {
	case "true", "yes", "on":
		*s = true
	case "false", "no", "off":
		*s = false
	default:
		return fmt.Errorf("line %d: %q is neither true nor false", node.Line, node.Value)
	}
	return nil
}

func defaultSearch() (s Search) {
	s.DefaultLimit, s.MaxLimit, s.MinScore, s.Embeddings.BatchSize = 20, 50, 0.1, 1000
	s.Embeddings.RefreshInterval = Duration(24 * time.Hour)
	s.Vector.Model, s.Vector.Dimensions = "sentence-transformers/all-MiniLM-L6-v2", 384
	s.Vector.Hybrid.KeywordWeight, s.Vector.Hybrid.VectorWeight = 0.4, 0.6
	return s
}

// UsesVectors reports whether functions are embedded.
func (s *Search) UsesVectors() bool { return s.Strategy == VectorOnly || s.Strategy == Hybrid }

// settle checks the settings, and chooses a strategy if none is written.
func (s *Search) settle() error {
	v := &s.Vector
	for _, bound := range []struct {
		key                string
		value, least, most float64
	}{
		{"max_limit", float64(s.MaxLimit), 1, 10_000},
		{"default_limit", float64(s.DefaultLimit), 1, 10_000},
		{"min_score", float64(s.MinScore), 0, 1},
		{"vector.dimensions", float64(v.Dimensions), 1, 8192},
		{"vector.hybrid.keyword_weight", float64(v.Hybrid.KeywordWeight), 0, 1000},
		{"vector.hybrid.vector_weight", float64(v.Hybrid.VectorWeight), 0, 1000},
		{"embeddings.batch_size", float64(s.Embeddings.BatchSize), 1, 2048},
	} {
		if !(bound.least <= bound.value && bound.value <= bound.most) {
			return fmt.Errorf("search.%s is %v; give a number from %v to %v", bound.key, bound.value, bound.least, bound.most)
		}
	}
	s.DefaultLimit = min(s.DefaultLimit, s.MaxLimit)

	v.Endpoint = strings.TrimSpace(v.Endpoint)
	on := v.Endpoint != "" && (v.Enabled == nil || bool(*v.Enabled))
	if s.Strategy = strings.ToLower(strings.TrimSpace(s.Strategy)); s.Strategy == "" {
		if s.Strategy = Keyword; on {
			s.Strategy = Hybrid
		}
	}
	u, err := url.Parse(v.Endpoint)
	switch {
	case s.Strategy != Keyword && !s.UsesVectors():
		return fmt.Errorf("search.strategy is %q; give keyword, vector or hybrid", s.Strategy)
	case v.Endpoint == "" && (s.UsesVectors() || v.Enabled != nil && bool(*v.Enabled)):
		return errors.New("vector search needs search.vector.endpoint, the URL of an embeddings server")
	case s.UsesVectors() && !on:
		return fmt.Errorf("search.strategy is %s, but search.vector.enabled is false; change one", s.Strategy)
	case v.Endpoint != "" && (err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https"):
		return errors.New("search.vector.endpoint is not a URL; write it like http://localhost:11434")
	case v.Hybrid.KeywordWeight+v.Hybrid.VectorWeight == 0:
		return errors.New("both weights of search.vector.hybrid are 0; raise one")
	}
	return nil
}
