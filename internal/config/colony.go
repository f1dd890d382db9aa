package config

import "time"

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

// Discovery is the settings under colony.discovery.
type Discovery struct {
	// Enabled turns search, context, path, impact and ask on.
	Enabled          Switch `yaml:"enabled"`
	FunctionRegistry struct {
		// MaxFunctionsPerService refuses to index a larger build.
		MaxFunctionsPerService Count `yaml:"max_functions_per_service"`
		// RetentionDays is how long the daemon keeps measurements and old builds.
		RetentionDays Count `yaml:"retention_days"`
	} `yaml:"function_registry"`
	Search    Search `yaml:"search"`
	CallGraph struct {
		// Replies hold static edges if Enabled and StaticAnalysis, and measured
		// ones if Enabled and DynamicAnalysis.
		Enabled         Switch `yaml:"enabled"`
		StaticAnalysis  Switch `yaml:"static_analysis"`
		DynamicAnalysis Switch `yaml:"dynamic_analysis"`
		// ContributionWindow is how far back a query reads by default.
		ContributionWindow Duration `yaml:"contribution_window"`
	} `yaml:"call_graph"`
	AutoContext struct {
		// Enabled makes ask and endpoints look for anomalies.
		Enabled Switch `yaml:"enabled"`
		// An anomaly is a p95, over the last AnomalyWindow, of more than
		// AnomalyThreshold times the earlier one.
		AnomalyWindow    Duration `yaml:"anomaly_window"`
		AnomalyThreshold Number   `yaml:"anomaly_threshold"`
	} `yaml:"auto_context"`
}

func defaultDiscovery() (d Discovery) {
	d.Enabled, d.Search = true, defaultSearch()
	d.FunctionRegistry.MaxFunctionsPerService, d.FunctionRegistry.RetentionDays = 1_000_000, 30
	d.CallGraph.Enabled, d.CallGraph.StaticAnalysis, d.CallGraph.DynamicAnalysis = true, true, true
	d.CallGraph.ContributionWindow = Duration(time.Hour)
	d.AutoContext.Enabled, d.AutoContext.AnomalyWindow, d.AutoContext.AnomalyThreshold = true, Duration(15*time.Minute), 1.2
	return d
}

func (d *Discovery) validate(c *checker) {
	const at = "colony.discovery."
	checkRange(c, at+"function_registry.max_functions_per_service", d.FunctionRegistry.MaxFunctionsPerService, 1, 100_000_000)
	checkRange(c, at+"function_registry.retention_days", d.FunctionRegistry.RetentionDays, 1, 3650)
	checkRange(c, at+"call_graph.contribution_window", d.CallGraph.ContributionWindow, second, 3650*day)
	checkRange(c, at+"auto_context.anomaly_window", d.AutoContext.AnomalyWindow, second, day)
	if threshold := d.AutoContext.AnomalyThreshold; !(threshold > 1 && threshold <= 1000) {
		c.fail(at+"auto_context.anomaly_threshold", "is %v; give a factor above 1 and at most 1000, such as 1.2 for 20%% slower", threshold)
	}
	d.Search.validate(c)
}
