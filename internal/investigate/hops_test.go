package investigate

import (
	"testing"

	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/api"
)

func TestAdviceFromAnotherServiceIsAboutThatService(t *testing.T) {
	caller := &investigation{findings: findings{reply: &api.AskReply{ServiceName: "shop"}}}
	callee := &investigation{findings: findings{reply: &api.AskReply{}, next: advice.Textf("%v", advice.Context("main.charge"))}}
	callee.reply.Warn("run %v", advice.Index("/bin/till"))
	caller.join(&api.Hop{CalleeService: "till"}, callee)

	if got, want := caller.next.String(), "`probe context --service till main.charge`"; got != want {
		t.Errorf("the recommendation is %s, want %s", got, want)
	}
	caller.reply.ListSteps("shop")
	if steps := caller.reply.NextSteps; len(steps) != 1 || steps[0].Subject() != "till" {
		t.Errorf("the next steps are %v, want one that indexes the binary as till", steps)
	}
}
