package static

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/probe/probe/internal/fixture"
)

var bare = fixture.Mode{Name: "bare", Flags: []string{"-trimpath", "-ldflags=-s -w"}}

// damaged returns a copy of an executable whose build information cannot be parsed.
func damaged(t *testing.T, built string) string {
	t.Helper()
	path := writeTemp(t, bytes.ReplaceAll(read(t, built), []byte("\nbuild\t-compiler=gc"), []byte("\nbuild\t-compiler gc")))
	if info := open(t, path).Go; info.Module != "" || len(info.Deps) > 0 {
		t.Fatalf("the build information is whole: %+v", info)
	}
	return path
}

// wantOwn checks which of the packages outside the standard library are own code.
func wantOwn(t *testing.T, what string, x *Index, ownCode string, want ...string) {
	t.Helper()
	var got []string
	for _, f := range x.Functions {
		if f.Package != "main" && IsUnder(f.Package, strings.Fields(ownCode)) {
			got = append(got, f.Package)
		}
	}
	slices.Sort(got)
	if got = slices.Compact(got); !slices.Equal(got, want) {
		t.Errorf("%s: the own packages are %q, by %q; want %q", what, got, ownCode, want)
	}
}

func TestModulesBuiltFromDirectoriesAreOwnCode(t *testing.T) {
	t.Parallel()
	replaced := func(m fixture.Mode) fixture.Mode {
		m.Name, m.Env = m.Name+"-replaced", []string{"GOWORK=off"}
		return m
	}
	for _, mode := range []fixture.Mode{fixture.Default, bare, replaced(fixture.Default), replaced(bare)} {
		t.Run(mode.Name, func(t *testing.T) {
			t.Parallel()
			built := fixture.Build(t, "workspace/store", mode)
			x, want := analyze(t, built), []string{"example.net/ledger/entries", "example.org/billing"}
			wantOwn(t, "indexed", x, x.Build.OwnCode, want...)
			if mode.Name == "bare-replaced" {
				want = want[:1] // its files are named as those of a fetched v1.2.3 would be
			}
			wantOwn(t, "as stored by an earlier release", x, x.FindOwnCode(nil), want...)
			if mode.Name != "bare" { // which is then no different from a GOPATH build
				x = analyze(t, damaged(t, built))
				wantOwn(t, "without build information", x, x.Build.OwnCode, want...)
			}
		})
	}
}

func TestOnlyALaunchersLibraryIsOwnCode(t *testing.T) {
	t.Parallel()
	depot := []string{"example.org/depot", "example.org/depot/stock"}
	for program, want := range map[string][]string{
		"plugins":  {"example.com/launched/plugins/greeting", "example.net/audit", depot[0], "example.org/depot/cmd", depot[1]},
		"embedded": depot,
		"executed": depot,
		"service":  nil,
		"worker":   nil,
	} {
		t.Run(program, func(t *testing.T) {
			t.Parallel()
			x := analyze(t, fixture.Build(t, "launched/"+program, fixture.Default))
			wantOwn(t, "vendored", x, x.Build.OwnCode, want...)
			x = analyze(t, damaged(t, fixture.Build(t, "launched/"+program, bare)))
			wantOwn(t, "stripped of paths and build information", x, x.Build.OwnCode, want...)
		})
	}
}

func TestFileNamesTellWhereAPackageCameFrom(t *testing.T) {
	for file, want := range map[string]bool{
		"/home/u/go/pkg/mod/a.io/lib@v1.2.3/x/x.go":                             false,
		"/home/u/go/pkg/mod/a.io/lib/x@v0.0.0-20240101000000-0123456789ab/x.go": false,
		"a.io/lib@v1.2.3/x/x.go":                                                false,
		"/src/vendor/a.io/lib/x/x.go":                                           false,
		"external/io_a_lib/x/x.go":                                              false,
		"a.io/lib@v0.0.0/x/x.go":                                                true,
		"a.io/lib/x/x.go":                                                       true,
		"/var/jenkins/job@v2/x/x.go":                                            true,
		"/home/u/vendor/lib/x/x.go":                                             true,
	} {
		if got := IsLocal("a.io/lib/x", file); got != want {
			t.Errorf("IsLocal(%q) = %v", file, got)
		}
	}
}

func TestOnlyPackagesWithoutAHostAreLocalWhereNothingHasAVersion(t *testing.T) {
	x := &Index{}
	for _, pkg := range []string{"a.io/lib", "net/http", "shop/cart", "shop/vendor/b.io/lib"} {
		x.Functions = append(x.Functions, Function{Name: pkg + ".F", Package: pkg, File: pkg + "/f.go"})
	}
	wantOwn(t, "under -trimpath", x, x.FindOwnCode(nil), "shop/cart")
}
