package mcp

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/probe/probe/internal/api"
)

const (
	// maxCalls is how many tool calls of one client run at once.
	maxCalls = 32
	// drainLimit is how long queries may go on after the input has ended, so
	// that a script piped into the server gets its replies.
	drainLimit = 10 * time.Second
)

// ServeStdio serves one client until its input or ctx ends, or out fails. It
// returns once the client's measurements have stopped and are stored.
func ServeStdio(ctx context.Context, b api.Backend, in io.Reader, out io.Writer, opts Options) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	c := newClient(func(context.Context) api.Backend { return b })
	defer c.close()

	replies := &replyWriter{out: out, failed: stop}
	messages, feed := io.Pipe()
	defer messages.Close()
	ended := make(chan struct{})
	go func() {
		err := copyMessages(feed, in, replies)
		close(ended)
		feed.CloseWithError(err)
		time.AfterFunc(drainLimit, stop)
		c.close()
	}()

	stdio := server.NewStdioServer(newServer(c, opts, server.WithToolHandlerMiddleware(outliveInput(ctx, ended))))
	server.WithWorkerPoolSize(maxCalls)(stdio)
	// All that it would log is a client that has gone, or the error that Listen returns.
	stdio.SetErrorLogger(log.New(io.Discard, "", 0))
	if err := stdio.Listen(ctx, messages, replies); err != nil && ctx.Err() == nil {
		return fmt.Errorf("serving MCP: %w", err)
	}
	return nil
}

// outliveInput lets a call go on until limit ends, where the library would
// cancel it for the end of the input.
func outliveInput(limit context.Context, ended <-chan struct{}) server.ToolHandlerMiddleware {
	return func(next server.ToolHandlerFunc) server.ToolHandlerFunc {
		return func(request context.Context, call mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			ctx, cancel := context.WithCancel(context.WithoutCancel(request))
			defer cancel()
			defer context.AfterFunc(limit, cancel)()
			defer context.AfterFunc(request, func() {
				select {
				case <-ended:
				default:
					cancel()
				}
			})()
			return next(ctx, call)
		}
	}
}

// copyMessages passes lines on, and itself refuses those over maxMessage,
// which the library would read into memory whole.
func copyMessages(to io.Writer, from io.Reader, replies io.Writer) error {
	lines := bufio.NewReaderSize(from, maxMessage+1)
	for {
		line, err := lines.ReadSlice('\n')
		if errors.Is(err, bufio.ErrBufferFull) {
			_, _ = replies.Write(refusal(tooLarge))
			for line = nil; errors.Is(err, bufio.ErrBufferFull); {
				_, err = lines.ReadSlice('\n')
			}
		}
		if len(bytes.TrimSpace(line)) > 0 {
			if _, err := to.Write(line); err != nil {
				return err
			}
		}
		if err != nil {
			return err
		}
	}
}

const tooLarge = "the message is over 1 MiB, which is the limit; send shorter arguments"

// refusal is the JSON-RPC error for a message whose id was not read.
func refusal(reason string) []byte {
	return fmt.Appendf(nil, `{"jsonrpc":"2.0","id":null,"error":{"code":%d,"message":%q}}`+"\n", mcp.INVALID_REQUEST, reason)
}

// replyWriter keeps messages whole, and reports a client that no longer reads.
type replyWriter struct {
	mu     sync.Mutex
	out    io.Writer
	failed func()
}

func (w *replyWriter) Write(message []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	n, err := w.out.Write(message)
	if err != nil {
		w.failed()
	}
	return n, err
}
