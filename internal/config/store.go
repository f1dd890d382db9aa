package config

// Store says where the store is.
type Store struct {
	// Path is the store's file, unless --db or $PROBE_DB names one.
	Path string `yaml:"path"`
	// ClickHouse is the URL of a database that the daemon uses instead of the file.
	ClickHouse             string `yaml:"clickhouse"`
	ClickHousePasswordFile string `yaml:"clickhouse_password_file"`
}

func (s *Store) validate(c *checker) {
	c.path("store.path", &s.Path)
	c.path("store.clickhouse_password_file", &s.ClickHousePasswordFile)
	// The text is not repeated, because it may hold a password.
	if s.ClickHouse != "" && !isWebURL(s.ClickHouse) {
		c.fail("store.clickhouse", "is not the URL of ClickHouse's HTTP interface, like http://127.0.0.1:8123/probe")
	}
}
