package config

import (
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestMistakesAreNamed(t *testing.T) {
	const at, token = "colony.discovery.", "access:\n  tokens:\n    - {name: a, file: f}\n"
	for text, want := range map[string]string{
		"own_package: [a]":                       `line 1: unknown key "own_package"; did you mean own_packages?`,
		"probes:\n  budget pct: 1":               `line 2: unknown key "probes.budget pct"; did you mean probes.budget_pct?`,
		"```yaml\nserve:\n```":                   "line 1 is a Markdown fence",
		"  ```\n  serve:\n  ```":                 "line 1 is a Markdown fence",
		"Serve:":                                 "did you mean serve?",
		"serve:\n  watch:\n    - taget: a":       `line 3: unknown key "serve.watch[1].taget"; did you mean serve.watch.target?`,
		"serve:\nhz: 9":                          `line 2: unknown key "hz"; it is in the wrong section, or wrongly indented: its place is serve.hz`,
		"search.max_limit: 9":                    "its place is colony.discovery.search.max_limit",
		"store: {zzzzzz: 1}":                     `unknown key "store.zzzzzz"; the keys there are path`,
		"serve:\n  hz: 1\n listen: a\nstore:":    `line 3, which starts with "listen: "`,
		"serve:\n  hz: *rate\nstore:":            "line 2, which starts with",
		"\nstor:\n  path: a":                     `line 2: unknown key "stor"`,
		"serve:\n\u00a0\u00a0hz: 1":              `line 2: unknown key "\u00a0\u00a0hz", which is indented with a no-break space`,
		"serve:\n  hz: 1\n\u00a0 - a":            "line 3 is indented with a tab or a special space",
		"serve:\n  null: 1":                      `line 2: unknown key "serve.null"`,
		"probes:\nprobes:":                       "line 2: probes is already set on line 1",
		"serve.hz: 1\nserve:\n  hz: 2":           "line 3: serve.hz is already set on line 1",
		"probes:\n\tbudget_pct: 1":               "line 2 is indented with a tab",
		"serve:\n  hz:5\n  listen: a":            `line 2 is not written as "key: value"`,
		"access:\n  grants:\n  - read: *":        "line 3 has a value that starts with *",
		"serve:\n  listen: [::1]:7070":           "line 2 has an address that starts with [",
		"probes:\n---\nown_packages:":            `line 2: there are more settings after a "---"`,
		"\nstore: {path: \xfc}":                  "line 2 is not UTF-8",
		"store: {path: “a”}":                     "curly quotes",
		"store: {path: ~/a}":                     "not expanded",
		"probes: {budget_pct: 2%}":               `probes.budget_pct: "2%" is not a number`,
		"probes:\n  budget_pct: 1,2":             `line 2: probes.budget_pct: "1,2" has a comma`,
		"probes: {budget_pct: 0}":                "line 1: probes.budget_pct is 0",
		"probes: {budget_pct: NaN}":              "probes.budget_pct is NaN",
		"colony:\n  probe:":                      "line 2: colony.probe is empty; write [] for none",
		"probes: 2":                              "line 1: expected keys under probes",
		"own_packages: [[a]]":                    "line 1: own_packages[1] takes one value",
		"own_packages: [a/*]":                    `own_packages has "a/*"`,
		"serve.hz: 1.000":                        "not a whole number",
		"serve.hz: 1001":                         "line 1: serve.hz is 1001; give a value from 1 to 1000",
		"serve.flush_interval: 60":               `line 1: serve.flush_interval: "60" has no unit`,
		"serve.flush_interval: 1 5s":             "not a duration",
		"serve.flush_interval: 2d":               "is 2d; give a value from 100ms to 1h",
		"serve.listen: 7070":                     "give a host and a port",
		"serve.listen: a:70700":                  "give a host and a port",
		"serve.listen: http://a:1":               "give a host and a port",
		"serve.tls.key: k":                       "line 1: serve.tls.key needs serve.tls.certificate",
		"serve.tls.certificate: c":               "needs serve.tls.key",
		"serve.hosts: https://a":                 "serve.hosts[1] is",
		"serve.origins: a.example.com":           "serve.origins[1] is",
		"serve.watch: 1,2":                       `line 1: serve.watch: "1,2" has a comma`,
		"serve.watch:\n- a\n- service: b":        "line 3: serve.watch[2] has no target",
		"serve.watch:\n- 7\n- target: '7'":       `line 3: serve.watch[2] watches "7" again`,
		"access.searches_per_minute: 0":          "from 1 to 1000000",
		token + "    - {file: g}":                "line 4: access.tokens[2] has no name",
		token + "    - {name: a, file: g}":       `second token named "a"`,
		token + "    - {name: b}":                "neither sha256 nor file",
		token + "    - {name: b, sha256: ab}":    "line 4: access.tokens[2].sha256 is not 64",
		token + "  grants: {read: a}":            "line 4: access.grants[1] is for nobody",
		token + "  grants: {tokens: a}":          "grants nothing",
		token + "  grants: {tokens: b, read: a}": `line 4: access.grants[1].tokens[1] is "b", and no token`,

		token + "    - {name: b, file: g, sha256: ab}":        "both sha256 and file",
		at + "auto_context.anomaly_threshold: 1":              "above 1",
		at + "auto_context.anomaly_window: -5m":               "is -5m; give a value from 1s to 1d",
		at + "call_graph.contribution_window: 0s":             "from 1s to 3650d",
		at + "function_registry.retention_days: 0":            "from 1 to 3650",
		at + "function_registry.max_functions_per_service: 0": "from 1 to 100000000",
		at + "search.embeddings.refresh_interval: 1ms":        "from 1s to 365d",

		"serve: &a {<<: *a}":             "at most 100000 values",
		strings.Repeat("#", 1<<20) + "#": "over 1 MiB",
		"access.grants: [&g {users: [" + strings.Repeat("a,", 999) + "]}" + strings.Repeat(", *g", 999) + "]": "100000 values",
	} {
		if _, err := load(t, text); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "config.yaml") {
			t.Errorf("%.60q: %v, want %s", text, err, want)
		}
	}
	if _, err := Load(filepath.Join(t.TempDir(), "absent")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file: %v", err)
	}
}

func TestDamagedFilesGetOnePrintableLine(t *testing.T) {
	clean, err := os.ReadFile("testdata/full.yaml")
	if err != nil {
		t.Fatal(err)
	}
	const noise = " \t\n:-,.[]{}&*!|>'\"#?<0\x1b"
	rng := rand.New(rand.NewPCG(3, 4))
	for range 1000 {
		text := []byte(string(clean))
		for range 1 + rng.IntN(3) {
			text[rng.IntN(len(text))] = noise[rng.IntN(len(noise))]
		}
		if _, err := parse(strings.NewReader(string(text)), "/"); err != nil && strings.ContainsAny(err.Error(), "\n\x1b") {
			t.Fatalf("%q gives %q", text, err)
		}
	}
}
