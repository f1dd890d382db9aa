package discovery

import (
	"strings"
	"testing"
)

func TestIdentifiersSplitIntoWords(t *testing.T) {
	for text, want := range map[string]string{
		"handleCheckout":      "handle checkout",
		"ServeHTTP":           "serve http",
		"HTTPGateway":         "http gateway",
		"productIDs":          "product ids",
		"parseIPv4Header":     "parse ipv4 header",
		"JSONToYAML":          "json to yaml",
		"DNSUser":             "dns user",
		"sha256Sum":           "sha256 sum",
		"read_all.go":         "read all go",
		"main.(*Server).Pay":  "main server pay",
		"größeÄndern":         "größe ändern",
		" why is it SLOW?\n ": "why is it slow",
		"-*-\xff":             "",
	} {
		if got := strings.Join(splitWords(text), " "); got != want {
			t.Errorf("splitWords(%q) = %q, want %q", text, got, want)
		}
	}
}
