package query

import (
	"testing"

	"github.com/probe/probe/internal/api"
)

func TestRequestRanksBeforeAJobThatOnlyTiesWithIt(t *testing.T) {
	for job, want := range map[float64]string{103: "main.lookUp", 130: "main.client"} {
		ranked := rankShifts([]api.Shift{
			{Place: api.Place{FunctionName: "main.client"}, Per: "main.client", AddedMs: job, MarginMs: new(2.0)},
			{Place: api.Place{FunctionName: "main.lookUp"}, Per: "POST /checkout", AddedMs: 100, MarginMs: new(2.0)},
		}, func(per string) bool { return per == "POST /checkout" })
		if got := ranked[0].FunctionName; got != want {
			t.Errorf("beside a job that gained %v ms, %s is first", job, got)
		}
	}
}
