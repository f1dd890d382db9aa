package main

import (
	"encoding/hex"
	"fmt"
	"net/http"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/fixture"
)

// startLeaky starts a program all of whose credentials have "hush" in them.
func startLeaky(t *testing.T) (*fixture.Program, string) {
	fixture.NeedKernel(t)
	leaky := fixture.Start(t, built(t, "leaky", fixture.Default))
	return leaky, strconv.Itoa(leaky.PID)
}

func keepsQuiet(t *testing.T, text string) string {
	t.Helper()
	if strings.Contains(text, "hush") || strings.Contains(text, hex.EncodeToString([]byte("hush"))) {
		t.Errorf("a credential is shown:\n%s", text)
	}
	return text
}

func TestCredentialsAreMaskedWhereverTextIsShown(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	_, pid := startLeaky(t)
	text := sh.run(t, "trace", pid, "main.connect", "main.send", "--args", "--duration", "1s").stdout.String()
	contains(t, keepsQuiet(t, text), "for example: open shard", "at postgres://app:<redacted>@warehouse/stock: refused",
		`mysql://root:<redacted>"…`, "user=ada password=<redacted>", `Value: "north"`)
	contains(t, keepsQuiet(t, sh.run(t, "search", "open postgres://app:<redacted>@warehouse/stock", "--json").stdout.String()), "main.work", "warehouse")
	if literals := keepsQuiet(t, fmt.Sprint(sh.rows(t, `SELECT literals FROM build_texts WHERE literals LIKE '%://%@%'`))); !strings.Contains(literals, "warehouse") {
		t.Errorf("the stored literals are %s", literals)
	}
}

func TestCandidatesAreListedWithoutCredentials(t *testing.T) {
	t.Parallel()
	fixture.NeedKernel(t)
	sh := newShell(t)
	name := "leaky" + strconv.Itoa(fixture.Start(t, built(t, "leaky", fixture.Default)).PID)
	path := writeExecutable(t, sh.path(name), readFile(t, built(t, "leaky", fixture.Default)))
	for _, args := range [][]string{{name, "--token", "hush"}, {name, "a:hush@tcp(db)/b"}} {
		cmd := exec.Command(path)
		cmd.Args = args
		fixture.StartCommand(t, cmd)
	}
	contains(t, keepsQuiet(t, sh.start(t, nil, "trace", name, "main.work", "--duration", "1s").exits(t, 1).stderr.String()), "--token <redacted>", "a:<redacted>@tcp(db)/b")
}

func TestOneErrorsTextIsOnlyAnExample(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	_, pid := startLeaky(t)
	r := ask[api.TraceReply](t, sh, "trace", pid, "main.connect", "--duration", "1s").Results[0]
	if len(r.Errors) != 1 || r.Errors[0].Count < 2 || !r.Errors[0].TextIsExample || r.SlowOutliers[0].Error.TextIsExample {
		t.Errorf("the errors are %+v, and the slowest call's is %+v", r.Errors, r.SlowOutliers[0].Error)
	}
	answer := sh.run(t, "ask", "why does connect fail?", "--service", pid, "--duration", "1s").stdout.String()
	contains(t, strings.Join(strings.Fields(keepsQuiet(t, answer)), " "), `(for example "open shard`)
}

func TestOnlyTheWordsOfRoutesAreStored(t *testing.T) {
	t.Parallel()
	sh := newShell(t)
	leaky, pid := startLeaky(t)
	j := sh.attached(t, "attach", pid, "--duration", "0", "--no-source")
	for path, n := range map[string]int{
		"/wards/jo-bloggs/vitals": 1, "/imprint/legalese": 1, "/r/mQwZtLpx": 1, "/erin": 1,
		"/residents/kim-roe": 40, "/api/orders": 10, "/api/parcels": 25,
	} {
		for range n {
			response, err := http.Get(leaky.Greeting + path)
			check(t, err)
			response.Body.Close()
		}
	}
	j.interrupt(t)
	const want = "[[GET /api/orders] [GET /api/parcels] [GET /imprint/legalese] [GET /residents/{id}] [GET /wards/{id}/vitals] [GET /{id}] [GET /{id}/{id}]]"
	// A flush during the load can add names with more ids, and none with more words.
	got := fmt.Sprint(sh.rows(t, `SELECT DISTINCT endpoint FROM endpoint_metrics WHERE endpoint <> 'GET /api/{id}' ORDER BY 1`))
	if got != want {
		t.Errorf("the endpoints are %s, want %s", got, want)
	}
}
