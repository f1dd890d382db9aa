package mcp

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/present"
)

const (
	initialize = `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"test","version":"1"}}}`
	ping       = `{"jsonrpc":"2.0","id":"ping","method":"ping"}`
)

func toolCallLine(id int, tool, args string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":%q,"arguments":%s,"_meta":{"progressToken":%[1]d}}}`, id, tool, args)
}

func cancelLine(id int) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":%d}}`, id)
}

// padded returns a ping of exactly size bytes.
func padded(size int) string { return ping + strings.Repeat(" ", size-len(ping)) }

type message struct {
	ID     any
	Error  struct{ Code int }
	Result struct{ IsError bool }
	Params struct {
		Progress, Total float64
		Message         string
	}
}

func TestStdioAnswersBadMessagesAndLivesOn(t *testing.T) {
	slow := backendFunc(func(ctx context.Context, _ string, _, _ any) error {
		time.Sleep(50 * time.Millisecond)
		return ctx.Err()
	})
	script := strings.Join([]string{
		initialize + "\r", "", `{"jsonrpc":`, "\x00\xff", strings.Repeat("[", 100000), `{"jsonrpc":"1.0","id":1,"method":"ping"}`,
		`{"jsonrpc":"2.0","id":2,"method":"nothing"}`, toolCallLine(3, "coral_nothing", "{}"),
		padded(maxMessage + 1), padded(5 * maxMessage), padded(maxMessage),
		// The input ends, without a line break, while this one runs.
		`{"jsonrpc":"2.0","id":4,"method":"tools/call","params":{"name":"coral_list_services"}}`,
	}, "\n")
	var out bytes.Buffer
	check(t, ServeStdio(t.Context(), slow, strings.NewReader(script), &out, Options{}))

	var got []string
	for line := range bytes.Lines(out.Bytes()) {
		var m message
		check(t, json.Unmarshal(line, &m))
		got = append(got, fmt.Sprint(m.ID, " ", m.Error.Code, present.If(m.Result.IsError, " failed")))
	}
	slices.Sort(got)
	want := []string{"0 0", "1 -32600", "2 -32601", "3 -32602", "4 0", "<nil> -32600", "<nil> -32600", "<nil> -32700", "<nil> -32700", "<nil> -32700", "ping 0"}
	if !slices.Equal(got, want) {
		t.Errorf("the ids and codes are %q, want %q", got, want)
	}
}

// stdioPeer is a client that writes lines, and collects what comes back.
type stdioPeer struct {
	requests *io.PipeWriter
	replies  *io.PipeReader
	received chan message
	served   chan error
}

func newStdioPeer(ctx context.Context, b api.Backend) *stdioPeer {
	in, requests := io.Pipe()
	replies, out := io.Pipe()
	p := &stdioPeer{requests, replies, make(chan message, 1000), make(chan error, 1)}
	go func() {
		p.served <- ServeStdio(ctx, b, in, out, Options{})
		in.Close()
		out.Close()
	}()
	go func() {
		defer close(p.received)
		for lines := bufio.NewScanner(replies); lines.Scan(); {
			var m message
			_ = json.Unmarshal(lines.Bytes(), &m)
			p.received <- m
		}
	}()
	p.send(initialize)
	return p
}

// send returns once the server has done all that it can with the line.
func (p *stdioPeer) send(line string) {
	fmt.Fprintln(p.requests, line)
	synctest.Wait()
}

func TestStdioClientTakesItsProbesWithIt(t *testing.T) {
	for how, leave := range map[string]func(*stdioPeer, context.CancelFunc){
		"ends its input": func(p *stdioPeer, _ context.CancelFunc) { p.requests.Close() },
		"stops reading":  func(p *stdioPeer, _ context.CancelFunc) { p.replies.Close(); p.send(ping) },
		"sends a signal": func(_ *stdioPeer, signal context.CancelFunc) { signal() },
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, signal := context.WithCancel(t.Context())
			defer signal()
			keeper := &sessionKeeper{}
			p := newStdioPeer(ctx, keeper)
			p.send(toolCallLine(1, attachTool, `{"function":"f"}`))
			for id := 2; id <= 10; id++ {
				p.send(toolCallLine(id, attachTool, `{"function":"f","wait":true}`))
			}
			if p.send(cancelLine(7)); keeper.add(0) != 9 {
				t.Errorf("%d of 10 sessions are active after one was cancelled", keeper.add(0))
			}
			began := time.Now()
			leave(p, signal)
			if err := <-p.served; err != nil || keeper.add(0) != 0 || time.Since(began) > 0 {
				t.Errorf("%v after the client %s, the server returned %v with %d sessions active", time.Since(began), how, err, keeper.add(0))
			}
		})
	}
}

func TestProgressRisesThroughIndexingAndMeasuring(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newStdioPeer(t.Context(), backendFunc(func(ctx context.Context, _ string, _, _ any) error {
			api.ObserverOf(ctx).Indexing()
			time.Sleep(1200 * time.Millisecond)
			api.ObserverOf(ctx).Progress(api.Progress{Duration: time.Second})
			time.Sleep(time.Second)
			return nil
		}))
		p.send(toolCallLine(1, profileTool, "{}"))
		time.Sleep(time.Minute)
		p.requests.Close()
		var got []string
		for m := range p.received {
			got = append(got, fmt.Sprint(m.ID, m.Params))
		}
		want := []string{"0 {0 0 }", "<nil> {0.5 0 indexing the program}", "<nil> {1 0 indexing the program}", "<nil> {1.5 2.2 measuring}", "<nil> {2 2.2 measuring}", "1 {0 0 }"}
		if !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}
