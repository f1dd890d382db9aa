package callgraph

import (
	"strings"
	"testing"
	"time"
)

const serving = "net/http.(*conn).serve net/http.serverHandler.ServeHTTP "

func inMain(function string) bool { return strings.HasPrefix(function, "main.") }

func TestActivityFoldsOnlyWhatNobodyWaitsFor(t *testing.T) {
	const receive State = "chan receive"
	cases := []struct {
		stack  string
		state  State
		waited time.Duration
		want   Activity
		stuck  bool
	}{
		{"main.main:1 net/http.Serve internal/poll.(*FD).Accept", Network, 0, Idle, false},
		{"net/http.(*conn).serve bufio.(*Reader).Peek", Network, 3 * time.Second, Idle, false},
		{"database/sql.(*DB).connectionOpener", "select", 0, Idle, false},
		{"runtime.gcBgMarkWorker runtime.gcDrain", Running, 0, Work, false},
		{"main.tick:1 time.Sleep", Sleep, 0, Periodic, false},
		{"main.tick:2 main.refresh:1", Runnable, 0, Work, false},
		{"main.spare:1 runtime.chanrecv", receive, 9 * time.Second, Idle, false},
		{"main.start:1 main.worker:1 runtime.chanrecv", receive, 0, Periodic, false},
		{"main.start:1 main.worker:2 main.process:1 runtime.chanrecv", receive, 0, Work, false},
		{"main.start:1 main.worker:2 main.process:2 time.Sleep", Sleep, 0, Work, false},
		{"main.start:1 main.worker:3 main.pop:1 sync.(*Cond).Wait", Cond, 0, Periodic, false},
		{"main.poll:1 net/http.(*Client).Do", Reply, 0, Work, false},
		{"main.export:1 database/sql.(*DB).Query", Network, 9 * time.Second, Work, false},
		{"main.convert:1 os/exec.(*Cmd).Wait", Syscall, 0, Work, false},
		{"main.supervise:1 os/exec.(*Cmd).Wait", Syscall, 9 * time.Second, Idle, false},
		{"lib.flush sync.(*Mutex).Lock", Mutex, 9 * time.Second, Work, true},
		{"main.save:1 sync.(*Mutex).Lock", Mutex, time.Second, Work, false},
		{serving + "main.hang:1 runtime.chanrecv", receive, 9 * time.Second, Request, true},
		{serving + "lib.proxy time.Sleep", Sleep, time.Second, Request, false},
		{"google.golang.org/grpc.(*Server).handleStream main.rpc:1", "select", 9 * time.Second, Request, true},
	}
	var b Builder
	b.Cover(time.Unix(0, 0), time.Unix(10, 0), 10*time.Second)
	for _, c := range cases {
		b.AddWait(Wait{add(&b, Wall, c.state, 1, c.stack), c.state, 1, c.waited})
	}
	classes := Classify(b.Profile(), inMain)
	for i, c := range cases {
		w := b.Profile().Waits[i]
		if got := classes.Activity(w.Stack, c.state); got != c.want || classes.Stuck(w) != c.stuck {
			t.Errorf("%s: activity %d, stuck %v; want %d, %v", c.stack, got, classes.Stuck(w), c.want, c.stuck)
		}
	}
}

func TestEntryIsTheHandlerBehindMiddleware(t *testing.T) {
	const next = " net/http.HandlerFunc.ServeHTTP "
	for stack, want := range map[string]string{
		serving + next + "main.logged.func1" + next + "main.pay main.charge lib.send": "main.pay main.charge",
		serving + "main.(*API).ServeHTTP main.pay":                                    "main.(*API).ServeHTTP main.pay",
		serving + next + "lib.adapt.func1 main.pay":                                   "main.pay main.pay",
		serving + next + "lib.metrics lib.gather":                                     "lib.metrics lib.metrics",
		serving: "net/http.serverHandler.ServeHTTP net/http.serverHandler.ServeHTTP",
		"runtime.main main.main main.load lib.read": "main.main main.load",
		"runtime.bgsweep runtime.sweepone":          "runtime.bgsweep runtime.bgsweep",
	} {
		var b Builder
		id := stackOf(&b, stack)
		classes := Classify(b.Profile(), inMain)
		if got := classes.Entry(id).Function + " " + classes.Innermost(id).Function; got != want {
			t.Errorf("%s: entry and innermost are %s, want %s", stack, got, want)
		}
	}
}
