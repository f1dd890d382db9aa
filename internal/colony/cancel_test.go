package colony

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/fleet"
)

func TestTaskCancelledBeforeItsAgentTookItNeverStarts(t *testing.T) {
	for name, prepare := range map[string]func(*circuit, context.CancelFunc){
		"it was cancelled already": func(_ *circuit, cancel context.CancelFunc) { cancel() },
		"its orders were lost":     func(c *circuit, _ context.CancelFunc) { c.ordersToLose.Store(1) },
		"the agent is between polls": func(c *circuit, _ context.CancelFunc) {
			// Losing a reply makes the agent pause.
			c.ordersToLose.Store(1)
			hub := c.hub.Load()
			go func() {
				_, _ = hub.Run(context.Background(), hub.Instances("shop")[0].Agent, fleet.Task{Flush: true}, nil)
			}()
			synctest.Wait()
		},
	} {
		t.Run(name, func(t *testing.T) {
			inCircuit(t, func(t *testing.T, c *circuit) {
				ctx, cancel := context.WithCancel(t.Context())
				prepare(c, cancel)
				hub, ended := c.hub.Load(), make(chan error, 1)
				go func() {
					_, err := hub.Run(ctx, hub.Instances("shop")[0].Agent, fleet.Task{Trace: &api.TraceRequest{}}, nil)
					ended <- err
				}()
				synctest.Wait()
				cancel()
				time.Sleep(2 * abandonedAfter)
				if err := <-ended; err == nil || err.Error() != neverBegun || c.host.traces.Load() != 0 {
					t.Errorf("after %d traces, the call ended with %v", c.host.traces.Load(), err)
				}
			})
		})
	}
}
