package config

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"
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
		"lone string":     strings.Replace(plain, "\n  -", "", 1),
		"dotted key":      strings.Replace(plain, ":\n  budget", ".budget", 1),
		"empty entry":     strings.Replace(plain, "shop\n", "shop\n  -\n", 1),
		"stray space":     "\u00a0" + plain,
		"pasted dash":     strings.Replace(plain, "- ", "-\u00a0", 1),
		"Latin-1 comment": "\t# Z\xfcrich\n" + plain,
		"JSON":            `{"own_packages": ["example.com/shop"], "probes": {"budget_pct": 5e-1}}`,
	} {
		if got, err := load(t, text); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: %+v, %v", name, got, err)
		}
	}
}

func TestEmptyFilesAndSectionsKeepTheDefaults(t *testing.T) {
	for _, text := range []string{"", "\ufeff", "# nothing\n", "---\n", "probes:\n", "probes: {}\nown_packages:\n", "probes:\n  budget_pct:\n",
		"serve: {socket: '', hz: ' ', watch: [], tls: ~, flush_interval: null}", "colony:\n  discovery:\n    enabled:\n    search:\n      vector:\n        enabled:\n"} {
		if got, err := load(t, text); err != nil || !reflect.DeepEqual(got, Default()) {
			t.Errorf("%q: %+v, %v", text, got, err)
		}
	}
}

func TestFullFileHoweverItIsSaved(t *testing.T) {
	content, err := os.ReadFile("testdata/full.yaml")
	if err != nil {
		t.Fatal(err)
	}
	want, err := Load("testdata/full.yaml")
	if err != nil {
		t.Fatal(err)
	}
	dir, _ := filepath.Abs("testdata")
	got := []any{want.Store.Path, want.Serve.TLS.Key, want.Serve.Watch, want.Access.Tokens[1].File, want.Access.Grants[0].Users, want.Discovery().CallGraph.ContributionWindow}
	if expected := []any{
		dir + "/data/probe.duckdb", "/etc/ssl/probe.key", []Watch{{"shop", "checkout", filepath.Dir(dir) + "/shop", true}, {Target: "4242"}, {Target: "cart"}},
		dir + "/ci.token", []string{"www-data", "1001"}, Duration(36 * time.Hour),
	}; !reflect.DeepEqual(got, expected) {
		t.Errorf("got %v, want %v", got, expected)
	}

	clean := string(content)
	utf16 := func(mark, format string) string {
		for _, c := range strings.ReplaceAll(clean, "\n", "\r\n") {
			mark += fmt.Sprintf(format, c)
		}
		return mark
	}
	for name, text := range map[string]string{
		"CR":              strings.ReplaceAll(clean, "\n", "\r"),
		"UTF-16LE":        utf16("\xff\xfe", "%c\x00"),
		"UTF-16BE":        utf16("\xfe\xff", "\x00%c"),
		"trailing blanks": strings.ReplaceAll(clean, "\n", " \t\n\t\n"),
		"no-break spaces": strings.ReplaceAll(clean, ": ", ":\u00a0"),
		"all quoted":      regexp.MustCompile(`(?m): ([\w./].*)$`).ReplaceAllString(clean, `: " $1 "`),
		"no brackets":     regexp.MustCompile(`\[([^,\]]*)\]`).ReplaceAllString(clean, "$1"),
		"other spellings": strings.NewReplacer("1d12h", "1.5 d", "false", "Off", "true", "YES", "500000", "5e5", "hz: 49", "hz: 49.0").Replace(clean),
		"merged":          strings.Replace(clean, "  hz: 49", "  <<: {hz: 49, socket: overridden}", 1),
	} {
		if got, err := parse(strings.NewReader(text), dir); text == clean || err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: %+v, %v", name, got, err)
		}
	}
}

func TestAnchorsAndMergesShareSettings(t *testing.T) {
	got, err := load(t, "access.grants:\n- &base {users: a, read: &all ['*'], probe: x}\n- <<: *base\n  users: b\n  probe:\n  <<: {spans: *all, read: y}\n")
	all := []string{"*"}
	want := []Grant{{Users: []string{"a"}, Read: all, Probe: []string{"x"}}, {Users: []string{"b"}, Read: all, Spans: all}}
	if err != nil || !reflect.DeepEqual(got.Access.Grants, want) {
		t.Errorf("got %+v, %v", got.Access.Grants, err)
	}
}

func TestValuesKeepTheirCharacters(t *testing.T) {
	const name = "a\u00a0b\ufb01e\u0301"
	if got, err := load(t, "serve.host_name: "+name); err != nil || got.Serve.HostName != name {
		t.Errorf("got %+q, %v", got.Serve.HostName, err)
	}
}

func TestDurationsReadBackAsTheyAreWritten(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	units := []Duration{1, second, 60 * second, 3600 * second, day}
	for range 2000 {
		var got Duration
		want := Duration(rng.IntN(100))*units[rng.IntN(5)] + Duration(rng.IntN(100))*units[rng.IntN(5)]
		if err := yaml.Unmarshal([]byte(want.String()), &got); err != nil || got != want {
			t.Fatalf("%d is written %v, which reads as %d, %v", want, want, got, err)
		}
	}
}

func fieldNamed(section reflect.Value, key string) reflect.Value {
	for i := 0; section.Kind() == reflect.Struct && i < section.NumField(); i++ {
		if section.Type().Field(i).Tag.Get("yaml") == key {
			return section.Field(i)
		}
	}
	return reflect.Value{}
}

func TestEveryKeyIsDocumentedWithItsDefault(t *testing.T) {
	manual, err := os.ReadFile("../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	defaults := map[string]string{}
	for _, row := range regexp.MustCompile("(?m)^\\| `([a-z_.0-9]+)` \\| (.*?) \\|").FindAllStringSubmatch(string(manual), -1) {
		defaults[row[1]] = strings.Trim(row[2], "`")
	}
	all := keyPaths(schema(), "")
	for i, key := range all {
		if i+1 < len(all) && strings.HasPrefix(all[i+1], key+".") {
			continue // a section
		}
		documented, ok := defaults[strings.TrimPrefix(key, "colony.discovery.")]
		setting := reflect.ValueOf(Default())
		for name := range strings.SplitSeq(key, ".") {
			setting = fieldNamed(setting, name)
		}
		if !ok {
			t.Errorf("%s is not in docs/configuration.md", key)
		} else if setting.IsValid() && !setting.IsZero() && !strings.HasPrefix(documented+"`", fmt.Sprint(setting)+"`") {
			t.Errorf("the default of %s is %v, not %s", key, setting, documented)
		}
	}
}
