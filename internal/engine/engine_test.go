package engine

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/config"
)

func TestEveryOperationHasAHandler(t *testing.T) {
	e := New(Options{Config: config.Default(), Database: emptyDatabase{}})
	if got := slices.Sorted(maps.Keys(e.handlers)); !slices.Equal(got, api.Operations()) {
		t.Errorf("the handlers are %v, and the operations %v", got, api.Operations())
	}
}

// Each step is sent as a daemon's client would send it, so its arguments must be the request's own fields.
func TestNextStepsCanBeCalledAsTheyAre(t *testing.T) {
	e := newColony(t, nil)
	receive(t, e, shopMinute("a", time.Now().Add(-time.Minute), 1000, time.Millisecond))
	r, err := api.Investigate.On(t.Context(), e, api.AskRequest{Question: "where is pay?"})
	if err != nil || len(r.NextSteps) == 0 || !strings.Contains(r.Recommendation, "`probe context main.pay`") {
		t.Fatalf("got %+v, %v", r, err)
	}
	send := func(step advice.Step) (request, reply any) {
		request, reply = api.Lookup(step.Operation).New()
		encoded, _ := json.Marshal(step.Arguments)
		decoder := json.NewDecoder(bytes.NewReader(encoded))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(request); err != nil {
			t.Errorf("%v: %v", step, err)
		}
		return request, reply
	}
	request, reply := send(r.NextSteps[0])
	if err := e.Call(t.Context(), r.NextSteps[0].Operation, request, reply); err != nil || reply.(*api.ContextReply).Function.FunctionName != "main.pay" {
		t.Errorf("the step %+v gives %+v, %v", r.NextSteps[0], reply, err)
	}
	for _, step := range []advice.Step{
		advice.Attach, advice.Search, advice.Export, advice.FlameGraph, advice.Services, advice.Doctor, advice.TraceCallees("f"), advice.TraceArgs("f"),
		advice.Path("f", "g"), advice.CPUProfile("f"), advice.Index("/bin/shop"), advice.IndexSource("/bin/shop"),
	} {
		send(step.About("shop"))
	}
}

func TestErrorsHaveTheirCodes(t *testing.T) {
	e, empty := newColony(t, nil), New(Options{Config: config.Default(), Database: emptyDatabase{}})
	policy, err := access.NewPolicy(config.Default().Access)
	if err != nil {
		t.Fatal(err)
	}
	contextOf := func(e *Engine, sel api.Selection, function string) error {
		_, err := api.GetFunctionContext.On(t.Context(), e, api.ContextRequest{Selection: sel, Function: function})
		return err
	}
	_, noSession := api.GetSession.On(t.Context(), e, api.SessionID{SessionID: "trace-1"})
	for want, err := range map[advice.Code]error{
		advice.EmptyStore:      contextOf(empty, api.Selection{}, "pay"),
		advice.UnknownService:  contextOf(e, api.Selection{Service: "till"}, "pay"),
		advice.UnknownProcess:  contextOf(e, api.Selection{Service: "no-such-program", OrProcess: true}, "pay"),
		advice.UnknownFunction: contextOf(e, api.Selection{}, "refund"),
		advice.UnknownSession:  noSession,
		advice.Invalid:         contextOf(e, api.Selection{Since: time.Unix(2, 0), Until: time.Unix(1, 0)}, "pay"),
		advice.Denied:          contextOf(e.For(policy.Permit(access.Caller{Name: "user:other", UID: 4242})), api.Selection{}, "pay"),
		advice.Failed:          contextOf(e, api.Selection{Build: "v9"}, "pay"),
	} {
		if err == nil || advice.CodeOf(err) != want {
			t.Errorf("want the code %s, got %s for %v", want, advice.CodeOf(err), err)
		}
	}
}
