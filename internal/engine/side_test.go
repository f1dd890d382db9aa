package engine

import (
	"errors"
	"testing"
	"time"
)

func TestMistypedSideIsRefusedAndNotReadAsANumber(t *testing.T) {
	e := newColony(t, nil)
	receiveNow(t, e, shopMinute("a", time.Now().Add(-time.Hour), 100, 10*time.Millisecond))
	for side, wrong := range map[string]bool{"@latest": false, "@0": false, "@latest0": true, "@prev2": true, "@latestprev": true, "latest": true, "@-1": true} {
		if _, err := e.Diff(t.Context(), DiffRequest{Old: side}); errors.As(err, new(RequestError)) != wrong || !wrong && err != nil {
			t.Errorf("%s gave the error %v", side, err)
		}
	}
}
