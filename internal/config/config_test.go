package config

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

func load(t *testing.T, text string) (Config, error) {
	path := filepath.Join(t.TempDir(), "config.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(path)
}

func TestEverySpellingGivesTheSameSettings(t *testing.T) {
	const plain = "own_packages:\n  - example.com/shop\nprobes:\n  budget_pct: 0.5\n"
	want := Default()
	want.OwnPackages = []string{"example.com/shop"}
	want.Probes.BudgetPct = 0.5
	for name, text := range map[string]string{
		"plain":           plain,
		"CRLF":            strings.ReplaceAll(plain, "\n", "\r\n"),
		"byte-order mark": "\ufeff" + plain,
		"UTF-16":          "\xff\xfe" + strings.Join(strings.Split(plain, ""), "\x00") + "\x00",
		"quoted number":   strings.Replace(plain, "0.5", `"0.5"`, 1),
		"markers":         "---\n" + plain + "---\n",
		"pattern":         strings.Replace(plain, "shop", "shop/...", 1),
		"final slash":     strings.Replace(plain, "shop", "shop/", 1),
		"JSON":            `{"own_packages": ["example.com/shop"], "probes": {"budget_pct": 5e-1}}`,
	} {
		if got, err := load(t, text); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: %+v, %v", name, got, err)
		}
	}
}

func TestEmptyFilesAndSectionsKeepTheDefaults(t *testing.T) {
	for _, text := range []string{"", "\ufeff", "# nothing\n", "---\n", "probes:\n", "probes: {}\nown_packages:\n", "probes:\n  budget_pct:\n"} {
		if got, err := load(t, text); err != nil || !reflect.DeepEqual(got, Default()) {
			t.Errorf("%q: %+v, %v", text, got, err)
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"own_package: [a]":               `line 1: unknown key "own_package"`,
		"probes:\n  budget pct: 1":       `line 2: unknown key "budget pct"`,
		"probes: {budget_pct: 2%}":       `"2%" is not a number`,
		"probes: {budget_pct: 0}":        "probes.budget_pct is 0",
		"probes: {budget_pct: NaN}":      "probes.budget_pct is NaN",
		"probes: 2":                      "line 1: expected keys",
		"own_packages: a":                "line 1: expected a list",
		"own_packages: [[a]]":            "line 1: expected text",
		"own_packages: [a/*]":            `own_packages has "a/*"`,
		"probes:\nprobes:":               `"probes" already defined`,
		"probes:\n\tbudget_pct: 1":       "line 2",
		"probes:\n---\nown_packages:":    `after a "---"`,
		strings.Repeat("#", 1<<20) + "#": "over 1 MiB",
	} {
		if _, err := load(t, text); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "config.yaml") {
			t.Errorf("%.40q: %v, want %s", text, err, want)
		}
	}
	if _, err := Load(filepath.Join(t.TempDir(), "absent")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file: %v", err)
	}
}
