package config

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

func (s *Colony) validate(c *checker) {
	if s.URL != "" && !isWebURL(s.URL) {
		c.fail("colony.url", "is not a URL like https://colony.example.com:7070")
	}
	c.path("colony.token_file", &s.TokenFile)
	c.path("colony.ca_file", &s.CAFile)
	checkRange(c, "colony.backlog_mb", s.BacklogMB, 0.01, 1_000_000)
	s.Discovery.validate(c)
}
