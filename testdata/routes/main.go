// Routes registers routes with each framework that probe knows, in the ways that
// programs do. It then sends a request for each route that the framework lists,
// and prints the function that answered.
package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"runtime"
	"strings"
)

// answered is the last function that called answer.
var answered string

//go:noinline
func answer() {
	var pcs [1]uintptr
	runtime.Callers(2, pcs[:])
	frame, _ := runtime.CallersFrames(pcs[:]).Next()
	answered = frame.Function
}

var parameter = regexp.MustCompile(`\{[^}]*\}|[:*]\w*`)

// report prints a route with the function that a request for it reaches.
func report(framework string, h http.Handler, method, pattern string) {
	answered = ""
	h.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(method, parameter.ReplaceAllString(pattern, "7"), nil))
	show(framework, method, pattern)
}

// secret is a prefix that the binary does not hold.
func secret() string { return "/" + strings.ToLower(os.Args[1]) }

func show(framework, method, pattern string) {
	fmt.Printf("%s|%s|%s|%s\n", framework, method, pattern, answered)
}

// frameworks has a function for each file that is built.
var frameworks = []func(){serveStandard}

func main() {
	for _, serve := range frameworks {
		serve()
	}
}

// reportListed is report for frameworks that list a route for any method once for
// each that they know. Such routes end in /any here.
func reportListed(framework string, h http.Handler, method, pattern string) {
	if !strings.HasSuffix(pattern, "/any") {
		report(framework, h, method, pattern)
	} else if method == http.MethodGet {
		report(framework, h, "", pattern)
	}
}
