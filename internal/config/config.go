// Package config reads probe's settings.
package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"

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
	Store struct {
		// Path is the store's file, unless --db or $PROBE_DB names one.
		Path string `yaml:"path"`
	} `yaml:"store"`
	Serve  Serve  `yaml:"serve"`
	Access Access `yaml:"access"`
	Colony struct {
		Discovery Discovery `yaml:"discovery"`
	} `yaml:"colony"`
}

// Discovery returns the settings under colony.discovery.
func (c *Config) Discovery() *Discovery { return &c.Colony.Discovery }

// Search returns the settings of search.
func (c *Config) Search() *Search { return &c.Colony.Discovery.Search }

// Number is a number that may be written in quotes.
type Number float64

// UnmarshalYAML implements yaml.Unmarshaler.
func (n *Number) UnmarshalYAML(node *yaml.Node) error {
	value, err := strconv.ParseFloat(strings.TrimSpace(node.Value), 64)
	if err != nil {
		return fmt.Errorf("line %d: %q is not a number; write it like 2 or 0.5", node.Line, node.Value)
	}
	*n = Number(value)
	return nil
}

// Default returns the settings that hold without a file.
func Default() Config {
	var c Config
	c.Probes.BudgetPct = 2
	c.Serve, c.Access, *c.Discovery() = defaultServe(), defaultAccess(), defaultDiscovery()
	c.Search().Strategy = Keyword
	return c
}

const maxFileBytes = 1 << 20

// Load reads a file over the defaults.
func Load(path string) (Config, error) {
	f, err := os.Open(path)
	if err != nil {
		return Config{}, fmt.Errorf("reading the configuration: %w", err)
	}
	defer f.Close()
	c, err := parse(f)
	if err != nil {
		return Config{}, fmt.Errorf("configuration %s: %w", path, err)
	}
	return c, nil
}

// inOwnWords rewrites the decoder's complaints, which name Go types.
var inOwnWords = []struct {
	pattern *regexp.Regexp
	with    string
}{
	{regexp.MustCompile(`(?s)field (.*) not found in type .*`), `unknown key "$1"`},
	{regexp.MustCompile(`(?s)cannot unmarshal .* into \[\]string$`), `expected a list, like [a, b]`},
	{regexp.MustCompile(`(?s)cannot unmarshal .* into string$`), `expected text, not a list or keys`},
	{regexp.MustCompile(`(?s)cannot unmarshal .*`), `expected keys, each written as "key: value"`},
}

func explain(wrong *yaml.TypeError) error {
	var lines []string
	for _, line := range wrong.Errors {
		for _, rewrite := range inOwnWords {
			line = rewrite.pattern.ReplaceAllString(line, rewrite.with)
		}
		lines = append(lines, line)
	}
	return errors.New(strings.Join(lines, "; "))
}

func parse(r io.Reader) (Config, error) {
	text, err := io.ReadAll(io.LimitReader(r, maxFileBytes+1))
	if err != nil {
		return Config{}, err
	}
	if len(text) > maxFileBytes {
		return Config{}, errors.New("the file is over 1 MiB")
	}
	c := Default()
	c.Search().Strategy = "" // it depends on other keys
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	decoder.KnownFields(true)
	var wrong *yaml.TypeError
	switch err := decoder.Decode(&c); {
	case errors.As(err, &wrong):
		return Config{}, explain(wrong)
	case err != nil && !errors.Is(err, io.EOF):
		return Config{}, err
	}
	for {
		var more any
		if err := decoder.Decode(&more); errors.Is(err, io.EOF) {
			break
		} else if err != nil || more != nil {
			return Config{}, errors.New(`there are settings after a "---" or "..." line; remove that line`)
		}
	}
	for i, path := range c.OwnPackages {
		// A path already covers all below it, which the go command writes as "/...".
		c.OwnPackages[i] = strings.TrimRight(strings.TrimSuffix(strings.TrimSpace(path), "/..."), "/")
		if c.OwnPackages[i] == "" || strings.ContainsAny(c.OwnPackages[i], "*, ") {
			return Config{}, fmt.Errorf("own_packages has %q; give each import path by itself, like example.com/shop", path)
		}
	}
	if budget := c.Probes.BudgetPct; !(budget > 0 && budget <= 10_000) {
		return Config{}, fmt.Errorf("probes.budget_pct is %v; give a percentage of one core above 0, and at most 10000", budget)
	}
	if err := c.Search().settle(); err != nil {
		return Config{}, err
	}
	return c, nil
}
