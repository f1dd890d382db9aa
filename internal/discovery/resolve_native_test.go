package discovery

import (
	"testing"

	"github.com/probe/probe/internal/static"
)

func TestNativeNamesResolveAsPeopleTypeThem(t *testing.T) {
	var functions []static.Function
	for _, name := range []string{
		"<shop::Cart as shop::Priced>::total", "parse_line", "shop::Queue<int>::push", "shop::Queue<long>::push",
		"shop::Till::operator>", "shop::Till::scan", "shop::sum<double>", "std::io::scan",
	} {
		functions = append(functions, static.Function{Name: name, Offset: 1, Flags: static.Native})
	}
	for typed, want := range map[string]struct {
		name   string
		bodies int
	}{
		"parse_line":        {"parse_line", 1},
		"scan":              {"shop::Till::scan", 1},
		"till::scan":        {"shop::Till::scan", 1},
		"Queue::push":       {"shop::Queue::push", 2},
		"Queue<long>::push": {"shop::Queue<long>::push", 1},
		"sum":               {"shop::sum", 1},
		"Cart::total":       {"shop::Cart::total", 1},
		"Till::operator>":   {"shop::Till::operator>", 1},
	} {
		if got, err := Resolve(functions, Own{}.Package, typed); err != nil || got.Name != want.name || len(got.Functions) != want.bodies {
			t.Errorf("%s gave %+v, %v; want %+v", typed, got, err, want)
		}
	}
}

func TestPositionPrefersANativeProgramsOwnFile(t *testing.T) {
	functions := []static.Function{
		{Name: "serde::read", File: "/home/u/.cargo/registry/src/serde/src/lib.rs", Line: 3, Offset: 1, Flags: static.Native},
		{Name: "shop::total", File: "/src/shop/src/lib.rs", Line: 5, Offset: 2, Flags: static.Native},
	}
	if got, err := Resolve(functions, Own{}.Package, "lib.rs:9"); err != nil || got.Name != "shop::total" {
		t.Errorf("got %+v, %v", got, err)
	}
}
