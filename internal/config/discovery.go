package config

import "time"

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
