//go:build large

package main

import (
	"net/http"
	"os"
)

// This links a large body of code of which nothing is known beforehand.
func init() {
	if len(os.Args) > 1 {
		panic(http.ListenAndServe(os.Args[1], http.FileServer(http.Dir("."))))
	}
}
