package config

import (
	"net/url"
	"strings"
)

// Colony is the settings of an agent, which reports to a colony, and of discovery.
type Colony struct {
	// URL is the colony's, or empty for a daemon that reports to none.
	URL string `yaml:"url"`
	// TokenFile holds the token, unless $PROBE_TOKEN does.
	TokenFile string `yaml:"token_file"`
	// CAFile holds the only authorities to trust. Without it, the system's are.
	CAFile string `yaml:"ca_file"`
	// BacklogMB bounds the disk that reports take while they wait for the colony.
	BacklogMB Number `yaml:"backlog_mb"`
	// Probe has the patterns of the watched services that the colony may probe.
	Probe []string `yaml:"probe"`

	Discovery Discovery `yaml:"discovery"`
}

func defaultColony() Colony {
	return Colony{BacklogMB: 256, Probe: []string{"*"}, Discovery: defaultDiscovery()}
}

func (s *Colony) settle(c *checker) {
	if s.URL != "" && !isWebURL(s.URL) {
		c.fail("colony.url", "is not a URL like https://colony.example.com:7070")
	}
	c.path("colony.token_file", &s.TokenFile)
	c.path("colony.ca_file", &s.CAFile)
	within(c, "colony.backlog_mb", s.BacklogMB, 0.01, 1_000_000)
	s.Discovery.settle(c)
}

// Store says where the store is.
type Store struct {
	// Path is the store's file, unless --db or $PROBE_DB names one.
	Path string `yaml:"path"`
	// ClickHouse is the URL of a database that the daemon uses instead of the file.
	ClickHouse             string `yaml:"clickhouse"`
	ClickHousePasswordFile string `yaml:"clickhouse_password_file"`
}

func (s *Store) settle(c *checker) {
	c.path("store.path", &s.Path)
	c.path("store.clickhouse_password_file", &s.ClickHousePasswordFile)
	// The text is not repeated, because it may hold a password.
	if s.ClickHouse != "" && !isWebURL(s.ClickHouse) {
		c.fail("store.clickhouse", "is not the URL of ClickHouse's HTTP interface, like http://127.0.0.1:8123/probe")
	}
}

func isWebURL(text string) bool {
	u, err := url.Parse(text)
	return err == nil && u.Host != "" && strings.TrimSuffix(u.Scheme, "s") == "http"
}
