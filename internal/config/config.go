// Package config reads probe's settings.
package config

import (
	"fmt"
	"io"
	"os"
	"path/filepath"

	"go.yaml.in/yaml/v3"
)

// Config is every setting. Its zero value is not the default: use Default.
type Config struct {
	// OwnPackages are the import paths under which a service's own code lies. If
	// empty, that is worked out from each binary.
	OwnPackages []string `yaml:"own_packages"`
	Probes      struct {
		// BudgetPct is the percentage of one core that all probes on a target
		// may cost it.
		BudgetPct Number `yaml:"budget_pct"`
	} `yaml:"probes"`
	Store  Store  `yaml:"store"`
	Serve  Serve  `yaml:"serve"`
	Access Access `yaml:"access"`
	Colony Colony `yaml:"colony"`
}

// Discovery returns the settings under colony.discovery.
func (c *Config) Discovery() *Discovery { return &c.Colony.Discovery }

// Search returns the settings of search.
func (c *Config) Search() *Search { return &c.Colony.Discovery.Search }

// Default returns the settings that hold without a file.
func Default() Config {
	var c Config
	c.Probes.BudgetPct = 2
	c.Serve, c.Access, c.Colony = defaultServe(), defaultAccess(), defaultColony()
	c.Search().Strategy = Keyword
	return c
}

// Load reads a file over the defaults. The paths in the result are absolute.
func Load(path string) (Config, error) {
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return Config{}, fmt.Errorf("reading the configuration: %w", err)
	}
	f, err := os.Open(path)
	if err != nil {
		return Config{}, fmt.Errorf("reading the configuration: %w", err)
	}
	defer f.Close()
	c, err := parse(f, dir)
	if err != nil {
		return Config{}, fmt.Errorf("configuration %s: %w", path, err)
	}
	c.Search().Vector.loadKey()
	return c, nil
}

// parse reads a file that is in dir.
func parse(r io.Reader, dir string) (Config, error) {
	root, err := readDocument(r)
	if err != nil {
		return Config{}, err
	}
	e := expander{lines: map[string]int{}}
	if err := e.prepare(root); err != nil {
		return Config{}, err
	}
	var expanded yaml.Node
	if err := e.expand(&expanded, root, schema(), ""); err != nil {
		return Config{}, err
	}
	c := Default()
	c.Search().Strategy = "" // it depends on other keys
	if err := expanded.Decode(&c); err != nil {
		return Config{}, err
	}
	check := checker{lines: e.lines, dir: dir}
	c.validate(&check)
	if check.err != nil {
		return Config{}, check.err
	}
	return c, nil
}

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
