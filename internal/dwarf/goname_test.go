package dwarf

import (
	"math/rand/v2"
	"strings"
	"testing"
)

func TestParseName(t *testing.T) {
	for linker, want := range map[string]Name{
		"main.main":                          {"main", "", "main", "", false},
		"net/http.(*Server).Serve":           {"net/http", "Server", "Serve", "", false},
		"net/http.HandlerFunc.ServeHTTP":     {"net/http", "HandlerFunc", "ServeHTTP", "", false},
		"go.uber.org/zap.New":                {"go.uber.org/zap", "", "New", "", false},
		"gopkg.in/yaml%2ev3.(*parser).parse": {"gopkg.in/yaml.v3", "parser", "parse", "", false},
		"a.io/go-kit.F.func1.2":              {"a.io/go-kit", "", "F", "func1.2", false},
		"p.T.M.gowrap1":                      {"p", "T", "M", "gowrap1", false},
		"p.F.deferwrap12":                    {"p", "", "F", "deferwrap12", false},
		"p.T.function":                       {"p", "T", "function", "", false},
		"p.(*T).M-fm":                        {"p", "T", "M", "fm", false},
		"p.T.M-fm":                           {"p", "T", "M", "fm", false},
		"p.F-range1":                         {"p", "", "F", "range1", false},
		"p.init.0":                           {"p", "", "init.0", "", false},
		"p.init.0.func1":                     {"p", "", "init.0", "func1", false},
		"p.init.OnceFunc.func3":              {"p", "", "init", "OnceFunc.func3", false},
		"p.glob..func1":                      {"p", "", "glob", "func1", false},
		"main.main.run.func1":                {"main", "", "main", "run.func1", false},
		"p.F.(*T).M.func2":                   {"p", "", "F", "(*T).M.func2", false},
		"p.F[...]":                           {"p", "", "F", "", true},
		"p.F[a.io/q.T,go.shape.int].func1":   {"p", "", "F", "func1", true},
		"p.(*T[map[a/b.K][]c/d.V[int]]).M":   {"p", "T", "M", "", true},
		`p.T[struct { A int "x:\"].\"" }].M`: {"p", "T", "M", "", true},
		"p.Größe":                            {"p", "", "Größe", "", false},
		"type:.eq.[2]a/b.T":                  {Base: "type:.eq.[2]a/b.T"},
		"type..eq.p.T":                       {Base: "type..eq.p.T"},
		"go:(*struct { io.Reader }).Read":    {Base: "go:(*struct { io.Reader }).Read"},
		"malloc":                             {Base: "malloc"},
		"p.":                                 {Base: "p."},
		"":                                   {},
	} {
		if got := ParseName(linker); got != want {
			t.Errorf("%s: got %+v, want %+v", linker, got, want)
		}
	}
}

func TestExported(t *testing.T) {
	for linker, want := range map[string]bool{
		"p.F": true, "p.(*t).M": true, "p.Étape": true, "p.f": false, "p.T.m": false, "p.F.func1": false, "SSL_read": false,
	} {
		if got := ParseName(linker).Exported(); got != want {
			t.Errorf("%s: got %v", linker, got)
		}
	}
}

func TestWithoutBrackets(t *testing.T) {
	for linker, want := range map[string]string{
		"p.(*T[go.shape.int]).M":   "p.(*T).M",
		"p.F[[]int].G[p.T[a]].fn1": "p.F.G.fn1",
		"p.F[unclosed":             "p.F[unclosed",
		"type:.eq.[2]string":       "type:.eq.[2]string",
	} {
		if got := WithoutBrackets(linker); got != want {
			t.Errorf("%s: got %s, want %s", linker, got, want)
		}
	}
}

func TestAbbreviateTouchesOnlyTypeArguments(t *testing.T) {
	const shape = `[go.shape.struct { A []int "json:\"a]\""; B map[a.io/b.K]int }]`
	for text, want := range map[string]string{
		"main.Handler" + shape:                                   "main.Handler[...]",
		"a.io/b.(*List" + shape + ").Len.func1":                  "a.io/b.(*List[...]).Len.func1",
		"main.F[go.shape.int].G[go.shape.string].func2":          "main.F[...].G[...].func2",
		"main.F" + shape + " calls main.G" + shape + " [twice]":  "main.F[...] calls main.G[...] [twice]",
		"main.F[struct { A int }] main.F[a.io/b.T] main.F[int]":  "main.F[...] main.F[...] main.F[int]",
		"[/usr/lib/libc.so.6] map[interface {}]int o.items[3] [": "",
		"main.F[go.shape.int":                                    "",
	} {
		if want == "" {
			want = text
		}
		if got := Abbreviate(text); got != want {
			t.Errorf("Abbreviate(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestAbbreviatedNameIsOfTheSameFunction(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	var typ func(depth int) string
	typ = func(depth int) string {
		if depth == 0 {
			return "a.io/b.T"
		}
		inner := typ(depth - 1)
		return []string{"[]" + inner, "map[int]" + inner, "a.io/b.G[" + inner + "]", `struct { F ` + inner + ` "[\"" }`}[random.IntN(4)]
	}
	for range 2000 {
		name := "a.io/b.(*T[go.shape." + typ(random.IntN(4)) + "]).M"
		if short := Abbreviate(name); short != "a.io/b.(*T[...]).M" || WithoutBrackets(short) != WithoutBrackets(name) {
			t.Fatalf("Abbreviate(%q) = %q", name, short)
		}
		if cut := name[:random.IntN(len(name))]; !strings.Contains(cut, "]") && Abbreviate(cut) != cut {
			t.Fatalf("Abbreviate(%q) = %q", cut, Abbreviate(cut))
		}
	}
}
func TestShortNameKeepsWhatTellsFunctionsApart(t *testing.T) {
	for name, want := range map[string]string{
		"main.f":                           "main.f",
		"net/http.(*Client).Do":            "http.(*Client).Do",
		"example.com/web/api/v1.Serve":     "api/v1.Serve",
		"example.com/a.F[example.com/b.T]": "a.F[...]",
		"type:.eq.example.com/a.T":         "type:.eq.example.com/a.T",
		"[/usr/lib/libc.so.6]":             "[/usr/lib/libc.so.6]",
	} {
		if got := ShortName(name); got != want {
			t.Errorf("%s became %s, want %s", name, got, want)
		}
	}
}
