package config

import (
	"fmt"
	"net"
	"net/url"
	"path/filepath"
	"strconv"
	"strings"
)

// checker keeps the first thing that is wrong with a file's settings.
type checker struct {
	lines map[string]int // of each key that is written, by its path
	dir   string         // the file's
	err   error
}

// fail records a mistake. The message continues a sentence that starts with the key.
func (c *checker) fail(key, format string, args ...any) {
	if c.err != nil {
		return
	}
	c.err = fmt.Errorf("%s %s", key, fmt.Sprintf(format, args...))
	if line, written := c.lines[key]; written {
		c.err = fmt.Errorf("line %d: %w", line, c.err)
	}
}

func checkRange[T Count | Number | Duration](c *checker, key string, value, least, most T) {
	if inside := least <= value && value <= most; !inside { // NaN is outside every range
		c.fail(key, "is %v; give a value from %v to %v", value, least, most)
	}
}

// path makes a path absolute, if one is given.
func (c *checker) path(key string, path *string) {
	switch {
	case strings.HasPrefix(*path, "~") || strings.HasPrefix(*path, "$"):
		c.fail(key, "is %q, but ~ and variables are not expanded; give the whole path, or one from this file's directory", *path)
	case *path != "" && !filepath.IsAbs(*path):
		*path = filepath.Join(c.dir, *path)
	}
}

func (c *checker) address(key, address string) {
	host, port, err := net.SplitHostPort(address)
	_, portErr := strconv.ParseUint(port, 10, 16)
	if address != "" && (err != nil || portErr != nil || strings.ContainsAny(host, "/ *")) {
		c.fail(key, "is %q; give a host and a port up to 65535, like 127.0.0.1:7070", address)
	}
}

func isWebURL(text string) bool {
	u, err := url.Parse(text)
	return err == nil && u.Host != "" && strings.TrimSuffix(u.Scheme, "s") == "http"
}

// validate checks the settings, and normalises those that may be written in several ways.
func (s *Config) validate(c *checker) {
	for i, path := range s.OwnPackages {
		// A path already covers all below it, which the go command writes as "/...".
		s.OwnPackages[i] = strings.TrimRight(strings.TrimSuffix(path, "/..."), "/")
		if s.OwnPackages[i] == "" || strings.ContainsAny(s.OwnPackages[i], "* ") {
			c.fail("own_packages", "has %q; give each import path by itself, like example.com/shop", path)
		}
	}
	if budget := s.Probes.BudgetPct; !(budget > 0 && budget <= 10_000) {
		c.fail("probes.budget_pct", "is %v; give a percentage of one core above 0, and at most 10000", budget)
	}
	s.Store.validate(c)
	s.Serve.validate(c)
	s.Access.validate(c)
	s.Colony.validate(c)
}
