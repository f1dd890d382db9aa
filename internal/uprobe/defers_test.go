package uprobe

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/probe/probe/internal/fixture"
)

func TestDeferredFunctionsAreCalleesAndTheRuntimeIsNot(t *testing.T) {
	t.Parallel()
	eachMode(t, []fixture.Mode{fixture.Stripped, fixture.Default.On("1.19")}, func(t *testing.T, exe string) {
		const n = 10
		results, _ := launch(t, exe).measure(t, Options{Callees: true}, "deferredCalls", n,
			"main.defersInLine", "main.defersOnStack", "main.defersInLoop", "main.defersNothing", "main.defersAroundCallee")
		for i, want := range []map[string]int64{
			{"main.release": n}, {"main.release": n}, {"main.defersInLoop.func1": 2 * 3 * n}, {},
			{"main.common": n, "main.defersNothing": n, "main.defersInLoop": n},
		} {
			r, got := results[i], map[string]int64{}
			for _, c := range r.Callees {
				// A wrapper that outlives a round of the loop is allocated.
				if c.Function != "runtime.newobject" && !strings.HasPrefix(c.Function, "runtime.mallocgc") {
					got[c.Function] = c.Calls
				}
				if i < 3 && want[c.Function] > 0 && time.Duration(c.Nanos/c.Calls) < time.Millisecond {
					t.Errorf("%s: a sleep of 1 ms is %+v", r.Function, c)
				}
			}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("the calls that %s made, -want +got:\n%s", r.Function, diff)
			}
		}
	})
}
