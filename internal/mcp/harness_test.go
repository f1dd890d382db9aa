package mcp

import (
	"context"
	"fmt"
	"io"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/probe/probe/internal/api"
)

// backendFunc is an engine that a test makes up.
type backendFunc func(ctx context.Context, name string, request, reply any) error

func (f backendFunc) Call(ctx context.Context, name string, request, reply any) error {
	return f(ctx, name, request, reply)
}

// sessionKeeper is an engine whose sessions last until their awaiting ends.
type sessionKeeper struct {
	mu     sync.Mutex
	active int
}

func (k *sessionKeeper) add(n int) int {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.active += n
	return k.active
}

func (k *sessionKeeper) Call(ctx context.Context, name string, _, reply any) error {
	switch name {
	case api.StartSession.Name:
		k.add(1)
		reply.(*api.StartSessionReply).SessionID = "debug-1"
	case api.AwaitSession.Name:
		<-ctx.Done()
		k.add(-1)
	}
	return nil
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// connect serves the official SDK's client over pipes.
func connect(t *testing.T, b api.Backend, opts Options, clientOpts *sdk.ClientOptions) *sdk.ClientSession {
	t.Helper()
	in, requests := io.Pipe()
	replies, out := io.Pipe()
	served := make(chan error, 1)
	go func() { served <- ServeStdio(context.Background(), b, in, out, opts) }()
	session, err := sdk.NewClient(&sdk.Implementation{Name: "test"}, clientOpts).Connect(t.Context(), &sdk.IOTransport{Reader: replies, Writer: requests}, nil)
	check(t, err)
	t.Cleanup(func() {
		_ = session.Close()
		check(t, <-served)
	})
	return session
}

func callTool(t *testing.T, session *sdk.ClientSession, tool string, args any) (*sdk.CallToolResult, string) {
	t.Helper()
	r, err := session.CallTool(t.Context(), &sdk.CallToolParams{Name: tool, Arguments: args})
	check(t, err)
	return r, r.Content[0].(*sdk.TextContent).Text
}

func contains(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("%q is missing from:\n%.3000s", word, text)
		}
	}
}

// filler sets every field of a reply.
type filler struct {
	// rows is the length of a list, by its depth. Deeper lists are nil.
	rows []int
	// text gives the strings, each with its own serial number.
	text   func(serial int) string
	serial int
}

func (f *filler) fill(v reflect.Value, depth int) {
	switch {
	case v.Type() == reflect.TypeFor[time.Time]():
		v.Set(reflect.ValueOf(time.Unix(1e9, 0)))
	case v.CanInt():
		v.SetInt(3)
	case v.CanUint():
		v.SetUint(3)
	case v.CanFloat():
		v.SetFloat(2.5)
	}
	switch v.Kind() {
	case reflect.String:
		f.serial++
		v.SetString(f.text(f.serial))
	case reflect.Bool:
		v.SetBool(true)
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		f.fill(v.Elem(), depth)
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() {
				f.fill(value, depth)
			}
		}
	case reflect.Map:
		key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		f.fill(key, depth)
		f.fill(value, depth)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(key, value)
	case reflect.Slice:
		if depth < len(f.rows) {
			v.Set(reflect.MakeSlice(v.Type(), f.rows[depth], f.rows[depth]))
			for i := range v.Len() {
				f.fill(v.Index(i), depth+1)
			}
		}
	}
}

// filling is an engine that fills each reply with a format of a serial number.
func filling(format string, rows ...int) backendFunc {
	return func(_ context.Context, _ string, _, reply any) error {
		f := filler{rows: rows, text: func(serial int) string { return fmt.Sprintf(format, serial) }}
		f.fill(reflect.ValueOf(reply).Elem(), 0)
		return nil
	}
}

type fields = map[string]any

// everyCall has each tool, in each shape of its reply.
var everyCall = []struct {
	tool string
	args fields
}{
	{investigateTool, fields{"question": "why"}},
	{searchTool, fields{"query": "pay"}},
	{contextTool, fields{"function": "f"}},
	{contextTool, fields{"function": "f", "include_callers": false, "include_callees": false, "include_metrics": false}},
	{pathTool, fields{"from": "f", "to": "g"}},
	{attachTool, fields{"function": "f"}},
	{attachTool, fields{"function": "f", "wait": true}},
	{resultsTool, fields{"session_id": "s"}},
	{resultsTool, fields{"session_id": "s", "format": "full"}},
	{resultsTool, fields{"session_id": "s", "format": "histogram"}},
	{detachTool, fields{"session_id": "s"}},
	{sessionsTool, nil},
	{profileTool, nil},
	{servicesTool, nil},
	{requestPathTool, fields{"path": "/"}},
	{impactTool, fields{"function": "f"}},
}
