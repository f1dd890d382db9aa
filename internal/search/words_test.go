package search

import (
	"slices"
	"strings"
	"testing"
)

func TestWordsSplitIdentifiers(t *testing.T) {
	for text, want := range map[string]string{
		"ServeHTTP":          "Serve HTTP",
		"HTTPServer":         "HTTP Server",
		"userIDs":            "user IDs",
		"parseIPv4":          "parse IPv4",
		"sha256Sum":          "sha256 Sum",
		"a/b.(*T).max_size…": "a b T max size",
		"größeÄndern":        "größe Ändern",
		"id库存":               "id 库 存",
	} {
		var got []string
		for start, word := range words(text) {
			got = append(got, text[start:][:len(word)])
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
}

func TestFixedPiecesLeaveOutVerbs(t *testing.T) {
	for format, want := range map[string][]string{
		"plain":                 {"plain"},
		"%s: took %-8.2fms, ok": {"", ": took ", ", ok"},
		"eth%d%s is %[1]q":      {"", "", " is ", ""},
		"100%% sure, 5% off %":  {"100%% sure, 5% off %"},
	} {
		if got := fixedPieces(format); !slices.Equal(got, want) {
			t.Errorf("%q gives %q, want %q", format, got, want)
		}
	}
}

func TestOneEditApartAgreesWithTheListOfEdits(t *testing.T) {
	all := []string{""}
	for i := 0; len(all[i]) < 4; i++ {
		all = append(all, all[i]+"a", all[i]+"b", all[i]+"c")
	}
	for _, a := range all {
		edits := map[string]bool{}
		for i := range len(a) + 1 {
			for _, c := range []string{"a", "b", "c", ""} {
				edits[a[:i]+c+a[i:]], edits[a[:i]+c+a[min(i+1, len(a)):]] = true, true
			}
			if i+1 < len(a) {
				edits[a[:i]+a[i+1:i+2]+a[i:i+1]+a[i+2:]] = true
			}
		}
		for _, b := range all {
			if want := edits[b] && a != b; oneEditApart(a, b) != want {
				t.Errorf("%q and %q: want %v", a, b, want)
			}
		}
	}
}
