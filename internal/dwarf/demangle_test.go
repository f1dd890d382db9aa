package dwarf

import (
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

var nativeNameCases = map[string]string{
	"_ZZNK4shop4Cart3payIiEEvT_ENKUlvE_clEv":            "shop::Cart::pay::{lambda#1}::operator()",
	"_ZZZ4mainENKUlvE_clEvENKUliE_clEi":                 "main::{lambda#1}::operator()::{lambda#1}::operator()",
	"parse.part.0":                                      "parse",
	"parse.constprop.0.isra.0.cold":                     "parse",
	"parse.llvm.A5310EB9":                               "parse",
	"_ZL5parsev.__uniq.1234.llvm.5678":                  "parse",
	"runtime.gcdata":                                    "runtime.gcdata",
	"_Znot mangled":                                     "_Znot mangled",
	"_ZN4shop7receiptB5cxx11Ei":                         "shop::receipt",
	"_ZN4shop4CartIiEixEm":                              "shop::Cart::operator[]",
	"_ZThn8_N4shop4Cart3payEPFviE":                      "non-virtual thunk to shop::Cart::pay",
	"_ZZN4shop3payEiENKUlPKcE0_clES1_":                  "shop::pay::{lambda#2}::operator()",
	"_RNvMs_Cs4Cv8Wi1oAIB_4shopINtB4_4CartmE5total":     "shop::Cart::total",
	"_ZN4shop13Cart$LT$T$GT$5total17h0123456789abcdefE": "shop::Cart::total",
	"_ZN4core5slice29_$LT$impl$u20$$u5b$T$u5d$$GT$4iter17h0123456789abcdefE.llvm.12345678901": "core::slice::<impl [T]>::iter",
}

func TestNativeName(t *testing.T) {
	for symbol, want := range nativeNameCases {
		if got := NativeName(symbol); got != want {
			t.Errorf("%s is %q, want %q", symbol, got, want)
		}
	}
}

func TestNamesOfLibstdcxxMatchCxxfilt(t *testing.T) {
	t.Parallel()
	path := systemLibrary(t, "libstdc++.so.6")
	functions := listed(t, "-D", path)
	symbols := slices.Sorted(maps.Keys(functions))
	arguments := regexp.MustCompile(`<[^<>]*>|\[abi:\w+\]`)
	b, compared := open(t, path), 0
	for i, want := range strings.Split(strings.TrimSpace(filter(t, symbols, "c++filt", "-p")), "\n") {
		code := functions[symbols[i]]
		if !slices.Contains(b.Lookup(symbols[i]), b.FuncAt(code.Start)) {
			t.Errorf("Lookup misses %s", symbols[i])
		}
		if strings.Contains(want, "operator<") || strings.Contains(want, "operator>") || strings.Contains(want, "(") {
			continue // too much for the pattern
		}
		for arguments.MatchString(want) {
			want = arguments.ReplaceAllString(want, "")
		}
		// c++filt spells out the classes that mangling abbreviates.
		same := func(name string) string { return strings.ReplaceAll(name, "std::basic_", "std::") }
		if got := NativeName(symbols[i]); same(got) != same(want) {
			t.Errorf("%s is %q, want %q", symbols[i], got, want)
		}
		compared++
	}
	if compared < 3000 {
		t.Errorf("only %d names were compared", compared)
	}
}

func TestNamesAreDemangledOnDemand(t *testing.T) {
	t.Parallel()
	b := open(t, systemLibrary(t, "libstdc++.so.6"))
	if found := b.Lookup("__gnu_cxx::__verbose_terminate_handler"); found == nil || b.Lookup("runtime.allgadd") != nil || len(b.native.symbols) > 10 {
		t.Errorf("found %v, by naming %d functions", found, len(b.native.symbols))
	}
}

// doubling returns a C++ symbol in which each type is a pair of the one before.
func doubling(start, end string, levels int) string {
	symbol := start + "1PIiiE"
	for i := range levels {
		previous := "S" + strings.ToUpper(strconv.FormatInt(int64(i+1), 36)) + "_"
		symbol += "S0_I" + previous + previous + "E"
	}
	return symbol + end
}

func FuzzNativeName(f *testing.F) {
	for symbol := range nativeNameCases {
		f.Add(symbol)
	}
	f.Add(doubling("_Z1fI", "Evv", 200))
	f.Add(doubling("_ZThn8_1fI", "EvT_", 200))
	f.Add(doubling("_ZZ1fI", "EvT_ENKUlT_E_clEv", 200))
	f.Add("_ZN1a" + strings.Repeat("cvT_IN1a", 60) + "1b" + strings.Repeat("EE", 60) + "Ev")
	f.Add("_Z" + strings.Repeat("N", maxMangledSize-2))
	f.Add("_Z1fI" + strings.Repeat("P", 1<<20) + "iEvv")
	f.Add("_R" + strings.Repeat("I", maxMangledSize-2))
	f.Fuzz(func(t *testing.T, symbol string) {
		name := NativeName(symbol)
		if name == "" && symbol != "" || len(name) > 1<<maxDemangledBits && !strings.HasPrefix(symbol, name) {
			t.Errorf("%q is %q", symbol, name)
		}
	})
}
