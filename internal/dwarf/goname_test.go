package dwarf

import "testing"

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
