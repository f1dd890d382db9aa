//go:build go1.23

//go:debug httpmuxgo121=0

package main

import "net/http"

func init() {
	mux.HandleFunc("GET /users/{name}", func(http.ResponseWriter, *http.Request) {})
}
