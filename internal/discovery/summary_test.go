package discovery

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/probe/probe/internal/callgraph"
)

const (
	inRequest = "net/http.(*conn).serve net/http.serverHandler.ServeHTTP net/http.HandlerFunc.ServeHTTP "
	receiving = callgraph.State("chan receive")
)

// scene builds a profile of ten seconds.
type scene struct{ callgraph.Builder }

// add puts a mean number of goroutines in a stack, written as "outer:12 inner"
// where 12 is a line.
func (s *scene) add(kind callgraph.Kind, goroutines float64, state callgraph.State, stack string) int32 {
	var frames []int32
	for word := range strings.FieldsSeq(stack) {
		name, text, _ := strings.Cut(word, ":")
		line, _ := strconv.Atoi(text)
		frames = append(frames, s.Frame(callgraph.Frame{Function: name, Line: line}))
	}
	id := s.Stack(frames)
	s.Add(callgraph.Sample{Kind: kind, Stack: id, State: state, Count: 1, Nanos: callgraph.Folds{int64(goroutines * 10e9)}})
	s.Profile().Measured = 10 * time.Second
	return id
}

func (s *scene) wall(goroutines float64, state callgraph.State, stack string) int32 {
	return s.add(callgraph.Wall, goroutines, state, stack)
}

func (s *scene) hang(goroutines int, state callgraph.State, stack string) {
	s.AddWait(callgraph.Wait{Stack: s.wall(float64(goroutines), state, stack), State: state, Goroutines: goroutines, Longest: 9 * time.Second})
}

func outline(steps []*Step) string {
	var words []string
	for _, s := range steps {
		word := strings.TrimPrefix(s.Frame.Function, "main.")
		if len(s.Steps) > 0 {
			word += "(" + outline(s.Steps) + ")"
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

func (s *scene) expect(t *testing.T, paths, bottleneck string) *Summary {
	t.Helper()
	summary := Summarise(s.Profile(), nil)
	if got := outline(summary.Paths); got != paths {
		t.Fatalf("paths are %s, want %s", got, paths)
	}
	if got := summary.Paths[0].Bottleneck(summary.Kind).Frame.Function; got != bottleneck {
		t.Errorf("the bottleneck is %s, want %s", got, bottleneck)
	}
	return summary
}

func (s *scene) expectBusy(t *testing.T, goroutines float64) {
	t.Helper()
	var got float64
	for _, sample := range WithoutIdle(s.Profile(), nil).Samples {
		got += float64(sample.Nanos.Total()) / 10e9
	}
	if math.Abs(got-goroutines) > 1e-6 {
		t.Errorf("%v goroutines are not idle, want %v", got, goroutines)
	}
}

func TestRequestsLeadPastMiddlewareAndIdlersFold(t *testing.T) {
	var s scene
	handler := inRequest + "main.logged.func1 net/http.HandlerFunc.ServeHTTP main.checkout "
	s.wall(0.8, callgraph.Reply, handler+"main.pay main.charge net/http.(*Client).Do net/http.send runtime.gopark")
	s.wall(0.2, callgraph.Running, handler+"main.render")
	s.wall(2, callgraph.Running, "main.compact")
	s.wall(1, callgraph.Network, "runtime.main main.main internal/poll.(*FD).Accept")
	s.wall(1, callgraph.Sleep, "main.tick time.Sleep")
	s.hang(500, receiving, "main.spare runtime.chanrecv")
	summary := s.expect(t, "checkout(pay(charge(net/http.(*Client).Do)) render) compact", "main.charge")
	if summary.Idle != 502 || len(summary.Stuck) != 0 || summary.OmittedPaths != 0 {
		t.Errorf("summary = %+v", summary)
	}
	s.expectBusy(t, 3)
}

func TestMostlyIdlePoolShowsItsJobs(t *testing.T) {
	for _, parked := range []bool{false, true} {
		var s scene
		if waiting := "main.start.func1 main.worker:1 runtime.chanrecv"; parked {
			s.hang(1000, receiving, waiting)
		} else {
			s.wall(1000, receiving, waiting)
		}
		s.wall(0.5, callgraph.Runnable, "main.start.func1 main.worker:1 runtime.chanrecv")
		s.wall(1.5, callgraph.Sleep, "main.start.func1 main.worker:2 main.process:1 main.upload time.Sleep")
		s.wall(0.5, callgraph.Running, "main.start.func1 main.worker:2 main.process:2 main.resize")
		summary := s.expect(t, "process(upload(time.Sleep) resize) start.func1(worker(runtime.chanrecv))", "main.upload")
		if got := summary.Paths[1].Wall.Duration(); got != 5*time.Second {
			t.Errorf("the pool's own path has %v, want only its time in the queue", got)
		}
		s.expectBusy(t, 2.5)
	}
}

func TestLibraryPathHoldsNeitherIdleTimeNorRequests(t *testing.T) {
	var s scene
	s.wall(1, callgraph.Running, inRequest+"main.get")
	s.wall(0.5, callgraph.Running, "net/http.(*conn).serve net/http.readRequest")
	s.wall(10000, callgraph.Network, "net/http.(*conn).serve bufio.(*Reader).Peek")
	s.expect(t, "get net/http.(*conn).serve(net/http.readRequest)", "main.get")
}

func TestLoopKeepsItsSleeps(t *testing.T) {
	for cpu, paths := range map[float64]string{0: "loop(step(time.Sleep))", 0.001: "loop(step(time.Sleep))", 0.1: "loop(step(time.Sleep hash))"} {
		var s scene
		s.wall(1-cpu, callgraph.Sleep, "main.loop main.step:1 time.Sleep")
		if cpu > 0 {
			s.wall(cpu, callgraph.Running, "main.loop main.step:2 main.hash")
		}
		if summary := s.expect(t, paths, "main.step"); summary.OmittedPaths != 0 {
			t.Errorf("%d paths are said to be left out", summary.OmittedPaths)
		}
		s.expectBusy(t, 1)
	}
}

func TestBottleneckStopsWhereSelfTimeDominates(t *testing.T) {
	var s scene
	s.wall(0.6, callgraph.Running, inRequest+"main.list sort.Slice sort.pdq main.less")
	s.wall(0.2, callgraph.Running, inRequest+"main.list sort.Slice sort.pdq main.less main.key")
	s.wall(0.2, callgraph.Running, inRequest+"main.list")
	summary := s.expect(t, "list(less(key))", "main.less")
	if via := strings.Join(summary.Paths[0].Steps[0].Via, " "); via != "sort.Slice sort.pdq" {
		t.Errorf("via = %s", via)
	}
}

func TestHangsAreGroupedByLine(t *testing.T) {
	var s scene
	s.hang(2, callgraph.Mutex, inRequest+"main.transfer:1 main.debit:7 sync.(*Mutex).Lock")
	s.hang(3, callgraph.Mutex, inRequest+"main.transfer:2 main.debit:7 sync.(*Mutex).Lock")
	s.hang(1, receiving, inRequest+"main.transfer:3 main.debit:9 runtime.chanrecv")
	var got []string
	for _, h := range s.expect(t, "transfer(debit(sync.(*Mutex).Lock runtime.chanrecv))", "main.debit").Stuck {
		got = append(got, fmt.Sprintf("%d in %s at %s:%d for %v", h.Goroutines, h.Entry.Function, h.At.Function, h.At.Line, h.Longest))
	}
	if want := "[5 in main.transfer at main.debit:7 for 9s 1 in main.transfer at main.debit:9 for 9s]"; fmt.Sprint(got) != want {
		t.Errorf("stuck = %v, want %s", got, want)
	}
}

func TestCPUOnlyProfileIsSummarisedByCPU(t *testing.T) {
	var s scene
	s.add(callgraph.CPU, 0.2, callgraph.Running, "main.run main.a")
	s.add(callgraph.CPU, 0.7, callgraph.Running, "main.run main.b")
	if summary := s.expect(t, "run(b a)", "main.b"); summary.Kind != callgraph.CPU {
		t.Errorf("kind = %v", summary.Kind)
	}
}

func TestEmptyAndIdleProfilesHaveNoPaths(t *testing.T) {
	var idle scene
	idle.wall(1, callgraph.Sleep, "runtime.bgscavenge")
	idle.Profile().Measured = 0
	for _, p := range []*callgraph.Profile{{}, idle.Profile()} {
		if s := Summarise(p, nil); len(s.Paths) != 0 || s.Idle != 0 || len(WithoutIdle(p, nil).Samples) != 0 {
			t.Errorf("summary = %+v", s)
		}
	}
}

// sprawling has stacks of some 40 frames under ten handlers, which branch early.
func sprawling(prefix string, stacks int) *callgraph.Profile {
	var s scene
	random := rand.New(rand.NewPCG(1, 2))
	for range stacks {
		stack := fmt.Sprintf("%smain.handler%d", prefix, random.IntN(10))
		for depth := range 36 {
			stack += fmt.Sprintf(" main.f%d_%d:%d", depth, random.IntN(1+depth), random.IntN(3))
		}
		s.wall(random.Float64(), callgraph.Running, stack)
	}
	return s.Profile()
}

func TestSummaryFitsOneScreen(t *testing.T) {
	summary := Summarise(sprawling(inRequest, 2000), nil)
	steps := 0
	for _, path := range summary.Paths {
		for range path.All() {
			steps++
		}
	}
	if paths := len(summary.Paths); steps != maxSteps || paths < 2 || paths > maxPaths || paths+summary.OmittedPaths != 10 {
		t.Errorf("%d steps on %d paths, and %d paths left out", steps, paths, summary.OmittedPaths)
	}
}

func BenchmarkSummarise100000Stacks(b *testing.B) {
	for name, prefix := range map[string]string{"requests": inRequest, "background": ""} {
		b.Run(name, func(b *testing.B) {
			p := sprawling(prefix, 100_000)
			b.ReportAllocs()
			for b.Loop() {
				Summarise(p, nil)
			}
		})
	}
}

func TestOwnCodeIsMainAndWhatLiesUnderAPath(t *testing.T) {
	own := Own{"example.com/shop", "example.com/lib.v2", ""}
	for name, want := range map[string]bool{
		"main.(*Server).Pay.func1":                true,
		"example.com/shop.Run":                    true,
		"example.com/shop/cart.Sum[go.shape.int]": true,
		"example.com/lib%2ev2.Open":               true,
		"example.com/shopping.Run":                false,
		"example.com/shop/vendor/x.org/y.F":       false,
		"slices.Sort[example.com/shop/cart.Item]": false,
		"type:.eq.main.Order":                     false,
		"main":                                    false,
		callgraph.CutFrame:                        false,
	} {
		if own.Function(name) != want {
			t.Errorf("%s is own: %v", name, !want)
		}
	}
}
