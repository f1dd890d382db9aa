package clickhouse

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/probe/probe/internal/store"
)

func TestURLIsShownWithoutItsPassword(t *testing.T) {
	for address, want := range map[string]string{
		"http://127.0.0.1:8123":               "http://127.0.0.1:8123/probe",
		"https://me:secret@127.0.0.1/fleet2/": "https://me@127.0.0.1/fleet2",
		"tcp://me:secret@127.0.0.1:9000":      "must begin with http",
		"127.0.0.1:8123":                      "cannot be parsed",
		"http://me:secret/x@127.0.0.1":        "cannot be parsed",
		"http://me:1/secret@127.0.0.1":        "a database's name",
		"http://127.0.0.1/?password=secret":   "nothing after ?",
		"http:///probe":                       "names no host",
	} {
		var got string
		if db, err := New(Options{URL: address}); err != nil {
			got = err.Error()
		} else {
			got = db.String()
		}
		if !strings.Contains(got, want) || strings.Contains(got, "secret") {
			t.Errorf("%s gives %q, want %q", address, got, want)
		}
	}
}

func TestRefusalsNameTheirCause(t *testing.T) {
	for _, c := range []struct {
		status int
		body   string
		want   error
	}{
		{http.StatusBadGateway, "<html>", ErrUnavailable},
		{http.StatusTemporaryRedirect, "", ErrUnavailable},
		{http.StatusForbidden, "Code: 516. DB::Exception: me: Authentication failed", store.ErrPermission},
		{http.StatusInternalServerError, "Code: 243. DB::Exception: Cannot reserve 1.00 MiB", store.ErrDiskFull},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if _, password, _ := r.BasicAuth(); password != "secret" || strings.Contains(r.RequestURI, "secret") || r.URL.Path != "/" {
				t.Errorf("got a request for %s with the password %q", r.RequestURI, password)
			}
			w.Header().Set("Location", "/elsewhere")
			http.Error(w, c.body, c.status)
		}))
		db, _ := New(Options{URL: server.URL, Password: "secret"})
		if err := db.Read(t.Context(), nil); !errors.Is(err, c.want) {
			t.Errorf("%d %s gives %v, want %v", c.status, c.body, err, c.want)
		}
		server.Close()
	}
}

func TestIDsRiseWhenTheClockGoesBack(t *testing.T) {
	ids, now := newIDSource(), time.Now()
	ids.now = func() time.Time { return now }
	first := ids.next()
	now = now.Add(-time.Hour)
	second := ids.next()
	ids.advancePast(second + idDay)
	if third := ids.next(); second <= first || third <= second+idDay {
		t.Errorf("got the IDs %d, %d and %d", first, second, third)
	}
}
