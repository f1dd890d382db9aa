// Package bench measures the probe command from outside, as a user runs it.
// `make bench` runs it, and docs/performance.md has the results.
package bench
