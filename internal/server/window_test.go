package server

import (
	"encoding/json"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/probe/probe/internal/api"
)

func TestRequestsWindowIsReadInTheCallersZone(t *testing.T) {
	for fields, want := range map[string]string{
		`"since":"2026-07-01 12:00","time_zone":"Europe/Paris","utc_offset":3600`:       "2026-07-01T10:00:00Z",
		`"since":"2026-07-01 12:00","time_zone":"Etc/Unknown","utc_offset":3600`:        "2026-07-01T11:00:00Z",
		`"since":"2026-07-01T12:00:00.000000001-01:00","until":null,"utc_offset":-7200`: "2026-07-01T13:00:00.000000001Z",
		`"since":"0001-01-01T00:00:00Z"`:                                                "0001-01-01T00:00:00Z",
		`"since":"1h","time_zone":"Etc/Unknown"`:                                        "no time zone",
		`"until":"soon"`:                                                                `"soon" is not a time`,
		`"since":"0000-01-01T00:00:00+01:00"`:                                           "outside the years",
		`"since":"2026-07-01T12:00:00Z","foo":"1"`:                                      "unknown field",
	} {
		var request api.SearchRequest
		body, err := withMoments([]byte(`{"service":"shop",` + fields + `}`))
		if err == nil {
			err = decodeRequest(strings.NewReader(string(body)), &request)
		}
		if err != nil && !strings.Contains(err.Error(), want) || err == nil && (request.Since.Format(time.RFC3339Nano) != want || request.Service != "shop") {
			encoded, _ := json.Marshal(request)
			t.Errorf("%s: got %s, %v; want %s", fields, encoded, err, want)
		}
	}
}
