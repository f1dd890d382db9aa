package config

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"time"
	"unicode"

	"github.com/probe/probe/internal/embedding"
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
	// KeyFile holds the server's key. Load makes Key return it, and leaves Key nil
	// if there is none. As a function, it is not printed with the settings.
	KeyFile string                 `yaml:"key_file"`
	Key     func() (string, error) `yaml:"-"`
	Hybrid  struct {
		KeywordWeight Number `yaml:"keyword_weight"`
		VectorWeight  Number `yaml:"vector_weight"`
	} `yaml:"hybrid"`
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

// validate checks the settings, and chooses a strategy if none is written.
func (s *Search) validate(c *checker) {
	const at = "colony.discovery.search."
	v := &s.Vector
	checkRange(c, at+"max_limit", s.MaxLimit, 1, 10_000)
	checkRange(c, at+"default_limit", s.DefaultLimit, 1, 10_000)
	checkRange(c, at+"min_score", s.MinScore, 0, 1)
	checkRange(c, at+"vector.dimensions", v.Dimensions, 1, 8192)
	checkRange(c, at+"vector.hybrid.keyword_weight", v.Hybrid.KeywordWeight, 0, 1000)
	checkRange(c, at+"vector.hybrid.vector_weight", v.Hybrid.VectorWeight, 0, 1000)
	checkRange(c, at+"embeddings.batch_size", s.Embeddings.BatchSize, 1, 2048)
	checkRange(c, at+"embeddings.refresh_interval", s.Embeddings.RefreshInterval, second, 365*day)
	c.path(at+"vector.key_file", &v.KeyFile)
	s.DefaultLimit = min(s.DefaultLimit, s.MaxLimit)

	on := v.Endpoint != "" && (v.Enabled == nil || bool(*v.Enabled))
	usual := Keyword
	if on {
		usual = Hybrid
	}
	s.Strategy = cmp.Or(strings.ToLower(s.Strategy), usual)
	const needsEndpoint = "needs search.vector.endpoint, the URL of an embeddings server"
	switch {
	case s.Strategy != Keyword && !s.UsesVectors():
		c.fail(at+"strategy", "is %q; give keyword, vector or hybrid", s.Strategy)
	case v.Endpoint == "" && s.UsesVectors():
		c.fail(at+"strategy", "is %s, which "+needsEndpoint, s.Strategy)
	case v.Endpoint == "" && v.Enabled != nil && bool(*v.Enabled):
		c.fail(at+"vector.enabled", needsEndpoint)
	case s.UsesVectors() && !on:
		c.fail(at+"strategy", "is %s, but search.vector.enabled is false; change one", s.Strategy)
	case v.Endpoint != "" && !isWebURL(v.Endpoint):
		c.fail(at+"vector.endpoint", "is not a URL; write it like http://localhost:11434")
	case v.KeyFile != "" && v.Endpoint != "" && !embedding.KeepsSecrets(v.Endpoint):
		c.fail(at+"vector.key_file", "would cross the network in clear; give search.vector.endpoint an https URL, or one on loopback")
	case v.Hybrid.KeywordWeight+v.Hybrid.VectorWeight == 0:
		c.fail(at+"vector.hybrid", "has both weights at 0; raise one")
	}
}

const maxKeyBytes = 16 << 10

// loadKey reads the key now, and so with the rights that the configuration was read
// with. Only what needs the key fails if it cannot be read.
func (v *Vector) loadKey() {
	if v.KeyFile == "" {
		return
	}
	key, err := readKey(v.KeyFile)
	if err != nil {
		err = fmt.Errorf("search.vector.key_file: %w", err)
	}
	v.Key = func() (string, error) { return key, err }
}

func readKey(path string) (string, error) {
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return "", err
	}
	defer f.Close()
	content, err := io.ReadAll(io.LimitReader(f, maxKeyBytes+1))
	if err != nil {
		return "", err
	}
	key := bytes.TrimSpace(bytes.TrimPrefix(content, []byte("\ufeff")))
	if len(key) == 0 || len(content) > maxKeyBytes || bytes.ContainsFunc(key, func(r rune) bool { return r <= ' ' || r >= unicode.MaxASCII }) {
		return "", fmt.Errorf("%s must hold the key alone, as one word of at most 16 KiB", path)
	}
	return string(key), nil
}
