package mcp

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/probe/probe/internal/api"
)

const progressInterval = 500 * time.Millisecond

// reportProgress tells the client what the operations of the returned context
// are doing, until stop is called.
//
// It reports on a timer of its own, because clients time a silent call out and indexing
// sends no events. The protocol needs a figure that rises, so that is the call's seconds.
func reportProgress(ctx context.Context, token mcp.ProgressToken) (_ context.Context, stop func()) {
	type state struct {
		doing string
		ends  time.Time // zero if that is not known
	}
	var latest atomic.Pointer[state]
	latest.Store(&state{doing: "working"})
	observer := api.Observer{
		Indexing: func() { latest.Store(&state{doing: "indexing the program"}) },
		Running:  func() { latest.Store(&state{doing: "measuring"}) },
		Progress: func(p api.Progress) {
			what := "measuring"
			if len(p.Timings) == 1 {
				what = fmt.Sprintf("measuring: %d calls so far", p.Timings[0].Statistics.TotalCalls)
			}
			latest.Store(&state{what, time.Now().Add(p.Duration - p.Elapsed)})
		},
	}

	reporting, cancel := context.WithCancel(ctx)
	var reporter sync.WaitGroup
	reporter.Go(func() {
		began, ticks := time.Now(), time.Tick(progressInterval)
		for {
			select {
			case <-reporting.Done():
				return
			case <-ticks:
			}
			s, now := latest.Load(), time.Now()
			params := map[string]any{"progressToken": token, "progress": now.Sub(began).Seconds(), "message": s.doing}
			if s.ends.After(now) {
				params["total"] = s.ends.Sub(began).Seconds()
			}
			_ = server.ServerFromContext(ctx).SendNotificationToClient(reporting, string(mcp.MethodNotificationProgress), params)
		}
	})
	return api.WithObserver(ctx, observer), func() {
		cancel()
		reporter.Wait()
	}
}
