package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/fixture"
)

func TestIndexGetsPastAnEmbeddingsServersRefusals(t *testing.T) {
	t.Parallel()
	const key = "key-of-the-test"
	sh, model := newShell(t), fixture.StartEmbeddings(t, 384, map[string]string{"nachschlagen": "look"})
	var requests atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		var request struct{ Input []string }
		_ = json.Unmarshal(body, &request)
		switch n := requests.Add(1); {
		case r.Header.Get("Authorization") != "Bearer "+key:
			http.Error(w, "no key", http.StatusUnauthorized)
		case n == 30 || n == 31:
			http.Error(w, "restarting", http.StatusInternalServerError)
		case len(request.Input) > 32:
			http.Error(w, "too many", http.StatusRequestEntityTooLarge)
		case bytes.Contains(body, []byte("stamp in main")):
			http.Error(w, "cannot read that", http.StatusInternalServerError)
		default:
			r.Body = io.NopCloser(bytes.NewReader(body))
			model.Config.Handler.ServeHTTP(w, r)
		}
	}))
	defer server.Close()
	check(t, os.Mkdir(sh.path("probe"), 0o755))
	check(t, os.WriteFile(sh.path("probe/config.yaml"), fmt.Appendf(nil, "colony.discovery.search.vector: {endpoint: %q, key_file: key}", server.URL), 0o644))
	index := func() (embedded int, warnings string) {
		r := ask[api.IndexReply](t, sh, "index", built(t, "desk", fixture.Default), "--no-source")
		return r.Embedded, strings.Join(r.Warnings, "\n")
	}

	_, warnings := index()
	contains(t, warnings, "search.vector.key_file", "no such file")
	check(t, os.WriteFile(sh.path("probe/key"), []byte(key+"\n"), 0o600))
	before, warnings := index()
	contains(t, warnings, "restarting")
	after, later := index()
	if refusals := strings.Count(warnings+later, "texts of 1 functions were refused"); before == 0 || before+after < 500 || refusals != 1 {
		t.Errorf("%d texts before the outage and %d after it, with the warnings %q and %q", before, after, warnings, later)
	}
	sent := requests.Load()
	if _, warnings = index(); requests.Load() != sent || strings.Contains(warnings, "vector") {
		t.Errorf("%d more requests were sent, with the warnings %q", requests.Load()-sent, warnings)
	}

	found := ask[api.SearchReply](t, sh, "search", "nachschlagen", "--limit", "50")
	if len(found.Results) == 0 || strings.Contains(strings.Join(found.Warnings, "\n"), "vector") || strings.Contains(fmt.Sprint(found.Results), "main.stamp") {
		t.Errorf("found %+v", found)
	}
	contains(t, sh.run(t, "search", "stamp", "--limit", "50").stdout.String(), "main.stamp")
}
