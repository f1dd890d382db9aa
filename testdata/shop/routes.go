package main

import (
	"encoding/json"
	"net/http"
)

// routes returns the shop's HTTP API.
func routes() *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /api/products", handleProducts)
	mux.HandleFunc("GET /api/cart", handleCart)
	mux.HandleFunc("POST /api/checkout", handleCheckout)
	mux.HandleFunc("GET /healthz", handleHealth)
	return mux
}

// handleHealth tells a load balancer that the shop is up.
func handleHealth(w http.ResponseWriter, _ *http.Request) {
	w.WriteHeader(http.StatusNoContent)
}

// writeJSON sends value as the body of a reply.
func writeJSON(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	json.NewEncoder(w).Encode(value)
}

// writeError tells the client why its request failed.
func writeError(w http.ResponseWriter, status int, err error) {
	writeJSON(w, status, map[string]string{"error": err.Error()})
}
