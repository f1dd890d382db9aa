//go:build go1.22

package main

import "net/http"

func init() { frameworks = append(frameworks, servePatterns) }

func servePatterns() {
	api := http.NewServeMux()
	api.HandleFunc("POST /items/{id}", create)
	api.HandleFunc("DELETE /items/{id}", remove)
	mux := http.NewServeMux()
	mux.Handle("/v2/", http.StripPrefix("/v2", api))
	report("net/http", mux, "POST", "/v2/items/{id}")
	report("net/http", mux, "DELETE", "/v2/items/{id}")
}
