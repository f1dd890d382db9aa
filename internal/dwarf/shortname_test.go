package dwarf

import (
	"math/rand/v2"
	"strings"
	"testing"
)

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
