package mcp

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/probe/probe/internal/api"
)

const progressInterval = 500 * time.Millisecond

// reportProgress tells the client what the operations of the returned context
// are doing, until stop is called.
//
// It keeps a beat of its own, since clients time a silent call out, and indexing
// is silent. Progress is the call's seconds, which the protocol needs to rise.
func reportProgress(ctx context.Context, token mcp.ProgressToken) (_ context.Context, stop func()) {
	var mu sync.Mutex
	doing, ends := "working", time.Time{}
	note := func(what string, until time.Time) {
		mu.Lock()
		defer mu.Unlock()
		doing, ends = what, until
	}
	observer := api.Observer{
		Indexing: func() { note("indexing the program", time.Time{}) },
		Running:  func() { note("measuring", time.Time{}) },
		Progress: func(p api.Progress) {
			what := "measuring"
			if len(p.Timings) == 1 {
				what = fmt.Sprintf("measuring: %d calls so far", p.Timings[0].Statistics.TotalCalls)
			}
			note(what, time.Now().Add(p.Duration-p.Elapsed))
		},
	}

	beating, cancel := context.WithCancel(ctx)
	var beat sync.WaitGroup
	beat.Go(func() {
		began, ticker := time.Now(), time.NewTicker(progressInterval)
		defer ticker.Stop()
		for {
			select {
			case <-beating.Done():
				return
			case <-ticker.C:
			}
			mu.Lock()
			now := time.Now()
			params := map[string]any{"progressToken": token, "progress": now.Sub(began).Seconds(), "message": doing}
			if ends.After(now) {
				params["total"] = ends.Sub(began).Seconds()
			}
			mu.Unlock()
			_ = server.ServerFromContext(ctx).SendNotificationToClient(beating, string(mcp.MethodNotificationProgress), params)
		}
	})
	return api.WithObserver(ctx, observer), func() {
		cancel()
		beat.Wait()
	}
}
