package discovery

import (
	"testing"

	"github.com/probe/probe/internal/callgraph"
)

func TestWorkWithoutOwnCodeEndsAboveTheRuntime(t *testing.T) {
	const parked = " sync.(*WaitGroup).Wait sync.runtime_SemacquireWaitGroup runtime.semacquire1 runtime.goparkunlock runtime.gopark"
	for stack, want := range map[string]string{
		"a.io/lib.Serve a.io/lib.fetch net/http.(*Client).Do net/http.send" + parked: "a.io/lib.fetch",
		"net/http.serveFile net/http.serveContent io.Copy" + parked:                  "io.Copy",
	} {
		var s scene
		s.wall(1, receiving, inRequest+stack)
		s.wall(0.01, callgraph.Running, inRequest+"main.logRequest")
		p := s.Profile()
		for i := range p.Frames {
			p.Frames[i].File = "/src/file.go"
		}
		if stages := NewWork(p, nil, nil).Descend(nil).Stages; len(stages) == 0 || stages[len(stages)-1].Frame.Function != want {
			t.Errorf("the descent is %v, want it to end at %s", stages, want)
		}
		if got := Summarise(p, nil).Paths[0].Bottleneck(callgraph.Wall).Frame.Function; got != want {
			t.Errorf("the summary's bottleneck is %s, want %s", got, want)
		}
	}
}

func TestTheCollectorIsNeverTheSubject(t *testing.T) {
	var s scene
	s.wall(2, callgraph.Running, "runtime.gcBgMarkWorker runtime.gcDrain")
	if got := ChooseSubject(Question{}, nil, nil, s.Profile(), nil); got.Function != "" {
		t.Errorf("the subject of an idle service is %+v", got)
	}
	s.wall(1, callgraph.Running, "main.build runtime.mallocgc")
	if got := ChooseSubject(Question{}, nil, nil, s.Profile(), nil); got.Function != "main.build" {
		t.Errorf("the subject is %+v, want the job that allocates", got)
	}
}
