package source

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/probe/probe/internal/fixture"
	"github.com/probe/probe/internal/static"
)

// stallGo puts a go command on PATH that reports its limits and then hangs. The
// function that it returns waits for the report, and gives a reader that ends
// when the command does.
func stallGo(t *testing.T) func() (niceness int, dataKiB uint64, alive io.Reader) {
	t.Helper()
	dir := t.TempDir()
	fifo := filepath.Join(dir, "fifo")
	script := fmt.Sprintf("#!/bin/sh\nexec 3>%s\necho $(nice) $(ulimit -d) >&3\nexec sleep 3600\n", fifo)
	if err := errors.Join(syscall.Mkfifo(fifo, 0o600), os.WriteFile(filepath.Join(dir, "go"), []byte(script), 0o700)); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	return func() (niceness int, dataKiB uint64, alive io.Reader) {
		file, err := os.Open(fifo)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { file.Close() })
		if _, err := fmt.Fscan(file, &niceness, &dataKiB); err != nil {
			t.Fatalf("the go command has no limits: %v", err)
		}
		return niceness, dataKiB, file
	}
}

func TestGoCommandIsConfinedAndEndsWithTheContext(t *testing.T) {
	bin := open(t, fixture.Build(t, "calls", fixture.Default))
	started := stallGo(t)
	ctx, cancel := context.WithCancel(t.Context())
	result := make(chan error, 1)
	go func() {
		_, err := Analyze(ctx, bin, Options{})
		result <- err
	}()
	niceness, dataKiB, alive := started()
	if niceness < childNiceness || dataKiB > 2*childMemory>>10 {
		t.Errorf("the go command has niceness %d and may use %d KiB", niceness, dataKiB)
	}
	cancel()
	if err := <-result; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want the context's error", err)
	}
	if _, err := io.ReadAll(alive); err != nil {
		t.Fatal(err)
	}
}

func TestGoCommandEndsWithTheParent(t *testing.T) {
	const variable = "PROBE_TEST_PARENT_OF"
	if built := os.Getenv(variable); built != "" {
		analyze(t, built, Options{})
		return
	}
	t.Setenv(variable, fixture.Build(t, "calls", fixture.Default))
	started := stallGo(t)
	parent := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.run=^"+t.Name()+"$")
	if err := parent.Start(); err != nil {
		t.Fatal(err)
	}
	_, _, alive := started()
	if err := parent.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	if err := parent.Wait(); err == nil {
		t.Fatal("the parent ended by itself")
	}
	if _, err := io.ReadAll(alive); err != nil {
		t.Fatal(err)
	}
}

var badListings = map[string]string{
	`{"Listing":{"Calls":[{"Kind":1}]}}`:                             "call is out of range",
	`{"Listing":{"Funcs":[{}],"Targets":[[]],"Calls":[{"Kind":9}]}}`: "call is out of range",
	`{"Listing":{"Funcs":[{}],"Targets":[[{"Func":-1}]]}}`:           "callee is out of range",
	`{"Listing":{"Funcs":[{"Closure":true}]}}`:                       "belongs to no function",
	`{"Problem":"` + strings.Repeat("x", 1000) + `"}`:                "larger than",
}

func TestBadListingsAreRefused(t *testing.T) {
	for text, want := range badListings {
		if _, err := readReplies(strings.NewReader(text), 500); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60s: got %v, want %q", text, err, want)
		}
	}
}

func FuzzListingAddsOnlyEdgesBetweenKnownFunctions(f *testing.F) {
	for text := range badListings {
		f.Add([]byte(text))
	}
	good, err := json.Marshal(reply{Last: true, Listing: &listing{
		Packages: []string{"main"},
		Funcs:    []sourceFunc{{Name: "main.a", File: "a.go"}, {Name: "main.a.func1", File: "a.go", Closure: true}},
		Targets:  [][]target{{{Func: 1}}},
		Calls:    []sourceCall{{Kind: static.Go}},
	}})
	if err != nil {
		f.Fatal(err)
	}
	f.Add(good)
	f.Fuzz(func(t *testing.T, text []byte) {
		l, err := readReplies(bytes.NewReader(text), maxReply)
		if err != nil || l.Listing == nil {
			return
		}
		x := &static.Index{Functions: []static.Function{{Name: "main.a"}, {Name: "main.a.func1"}}}
		merge(x, l)
		for _, e := range x.Edges {
			if uint32(e.Caller) > 1 || uint32(e.Callee) > 1 || e.Kind < static.Direct || e.Kind > static.Defer || e.Origin != static.FromSource {
				t.Fatalf("got %+v", e)
			}
		}
	})
}
