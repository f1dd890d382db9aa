package main

import (
	"fmt"
	"net"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"example.com/faults/fault"
)

func withRecovery(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer func() {
			if cause := recover(); cause != nil {
				http.Error(w, fmt.Sprint(cause), http.StatusInternalServerError)
			}
		}()
		next.ServeHTTP(w, r)
	})
}

func withRequestID(next http.Handler) http.Handler {
	var serial atomic.Int64
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Request-Id", strconv.FormatInt(serial.Add(1), 36))
		next.ServeHTTP(w, r)
	})
}

func withQuota(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		throttle()
		next.ServeHTTP(w, r)
	})
}

func throttle() { time.Sleep(10 * time.Millisecond) }

func withAudit(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Audit", describeCaller(r))
		next.ServeHTTP(w, r)
	})
}

func describeCaller(r *http.Request) string {
	host, _, _ := net.SplitHostPort(r.RemoteAddr)
	return fmt.Sprintf("%s in %s", host, countryOf(host))
}

func countryOf(host string) string {
	time.Sleep(fault.Pick(fault.Middleware, 2*time.Millisecond, 110*time.Millisecond))
	if net.ParseIP(host).IsLoopback() {
		return "this country"
	}
	return "another country"
}
