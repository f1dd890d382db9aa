package mcp

import (
	"context"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/api"
)

func objectOf[R any](t *testing.T, r *sdk.CallToolResult) (object R) {
	t.Helper()
	encoded, err := json.Marshal(r.StructuredContent)
	check(t, err)
	check(t, json.Unmarshal(encoded, &object))
	return object
}

func TestFormatChoosesWhatTheObjectHolds(t *testing.T) {
	session := connect(t, backendFunc(func(_ context.Context, _ string, _, reply any) error {
		r := reply.(*api.SessionReply)
		for i := range 100 {
			r.Histogram = append(r.Histogram, api.HistogramBucket{FromMs: float64(10 + i), ToMs: float64(11 + i), Calls: 1})
		}
		r.Calls = make([]api.Callee, 25)
		for range 10 {
			r.SlowOutliers = append(r.SlowOutliers, api.Outlier{Stack: make([]api.StackFrame, 5)})
		}
		return nil
	}), Options{}, nil)
	for format, want := range map[string]struct{ buckets, outliers, callers, callees int }{
		"summary": {4, 3, 0, 25}, "full": {16, 10, 5, 25}, "histogram": {16, 0, 0, 0},
	} {
		r, _ := callTool(t, session, resultsTool, fields{"session_id": "s", "format": format})
		object, got, calls := objectOf[result](t, r), want, int64(0)
		got.buckets, got.outliers, got.callees = len(object.Histogram), len(object.SlowOutliers), len(object.Calls)+object.CallsOmitted
		for _, o := range object.SlowOutliers {
			got.callers = len(o.Stack)
		}
		for _, bucket := range object.Histogram {
			calls += bucket.Calls
		}
		if got != want || calls != 100 {
			t.Errorf("%s has %+v and %d calls, want %+v and 100", format, got, calls, want)
		}
	}
}

func TestObjectAdvisesEveryCallThatTheTextDoes(t *testing.T) {
	message := advice.Textf("Go on with %v, or time it with %v.", advice.Context("main.(*S).f"), advice.TraceArgs("main.g"))
	advising := backendFunc(func(ctx context.Context, name string, request, reply any) error {
		err := filling("text%d", 2, 2)(ctx, name, request, reply)
		switch r := reply.(type) {
		case *api.AskReply:
			r.Recommendation = r.Recommend(message)
		case *api.ContextReply:
			r.Recommendation = r.Recommend(message)
		case *api.AttachReply:
			r.Recommendation = r.Recommend(message)
		case *api.RequestPathReply:
			r.Recommendation = r.Recommend(message)
		case *api.SessionReply:
			r.SelfPct = nil
		}
		return err
	})
	params, advised := map[string][]param{}, 0
	for _, tool := range tools {
		params[tool.name] = tool.params
	}
	for _, b := range []api.Backend{advising, silent} {
		session := connect(t, b, Options{AllTools: true}, nil)
		for _, c := range everyCall {
			r, text := callTool(t, session, c.tool, c.args)
			object := objectOf[additions](t, r)
			if calls := strings.Count(text, " {"); len(object.NextSteps) < calls || object.NextSteps == nil {
				t.Errorf("%s %v has the steps %v, beside:\n%s", c.tool, c.args, object.NextSteps, text)
			}
			for _, s := range object.NextSteps {
				advised++
				contains(t, text, s.Operation)
				if _, err := parseArguments(params[s.Operation], s.Arguments); err != nil && len(s.Arguments) > 0 || s.Reason == "" {
					t.Errorf("%s advises %+v: %v", c.tool, s.Arguments, err)
				}
			}
			if explains := strings.HasPrefix(text, "No "); explains && (object.Remark == "" || !strings.HasPrefix(text, object.Remark)) {
				t.Errorf("%s has the remark %q, beside:\n%s", c.tool, object.Remark, text)
			}
		}
	}
	if advised < 15 {
		t.Errorf("only %d steps were advised", advised)
	}
}

// shortenWords leaves long only the names of functions and files, and the prose.
func shortenWords(v reflect.Value, field string) {
	switch v.Kind() {
	case reflect.String:
		if !slices.Contains([]string{"Function", "FunctionName", "FilePath", "Warnings", "Recommendation", "Reason", "Text"}, field) {
			v.SetString("a dozen bytes")
		}
	case reflect.Pointer:
		shortenWords(v.Elem(), field)
	case reflect.Slice:
		for i := range v.Len() {
			shortenWords(v.Index(i), field)
		}
	case reflect.Struct:
		for f, value := range v.Fields() {
			if f.IsExported() {
				shortenWords(value, f.Name)
			}
		}
	}
}

func TestObjectsOfAFlowStayWithinItsBudget(t *testing.T) {
	const rows = 25
	long := filling("github.com/prometheus/prometheus/storage/remote.(*QueueManager).sendSamplesWithBackoff.func%d", rows, 1)
	session := connect(t, backendFunc(func(ctx context.Context, name string, request, reply any) error {
		err := long(ctx, name, request, reply)
		shortenWords(reflect.ValueOf(reply), "")
		warnings := reflect.ValueOf(reply).Elem().FieldByName("Warnings")
		warnings.SetLen(1)
		if r, ok := reply.(*api.SessionReply); ok {
			r.Instances, r.InstancesOmitted = nil, 0
			for i := range r.SlowOutliers {
				r.SlowOutliers[i].Args, r.SlowOutliers[i].Results = nil, nil
			}
		}
		return err
	}), Options{}, nil)

	type callees struct {
		Calls        []any
		CallsOmitted int `json:"calls_omitted"`
	}
	flow := 0
	for _, c := range everyCall {
		if len(c.args) != 1 || !slices.Contains([]string{searchTool, contextTool, attachTool, resultsTool, detachTool}, c.tool) {
			continue
		}
		r, _ := callTool(t, session, c.tool, c.args)
		size := len(objectOf[json.RawMessage](t, r))
		flow += size
		t.Logf("%s takes %d bytes", c.tool, size)
		// The filler has already omitted three of every list.
		if o := objectOf[callees](t, r); c.tool != searchTool && c.tool != attachTool && (len(o.Calls) == 0 || len(o.Calls)+o.CallsOmitted != rows+3) {
			t.Errorf("%s has %d callees, and omits %d", c.tool, len(o.Calls), o.CallsOmitted)
		}
	}
	if flow >= 15000 {
		t.Errorf("the flow's objects take %d bytes", flow)
	}
}
