package main

import (
	"context"
	"io"
	"net"
	"net/http"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/probe/probe/internal/fixture"
)

// scrape returns /metrics, as root sees it on the daemon's socket.
func (d *served) scrape(t *testing.T) string {
	t.Helper()
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", d.socket)
	}}}
	response, err := client.Get("http://localhost/metrics")
	check(t, err)
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	if check(t, err); response.StatusCode != http.StatusOK {
		t.Fatalf("%s: %s", response.Status, page)
	}
	return string(page)
}

// metrics returns the value of each series, by its name and labels as they are written.
func (d *served) metrics(t *testing.T) map[string]float64 {
	t.Helper()
	values := map[string]float64{}
	for line := range strings.Lines(d.scrape(t)) {
		if i := strings.LastIndexByte(line, ' '); line[0] != '#' {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[i:]), 64)
			check(t, err)
			values[line[:i]] = value
		}
	}
	return values
}

// passesPromtool checks the daemon's metrics with Prometheus's own linter.
func (d *served) passesPromtool(t *testing.T) {
	t.Helper()
	promtool := exec.Command(fixture.Packaged(t, "promtool"), "check", "metrics")
	promtool.Stdin = strings.NewReader(d.scrape(t))
	if output, err := promtool.CombinedOutput(); err != nil || len(output) > 0 {
		t.Errorf("promtool: %v\n%s", err, output)
	}
}
