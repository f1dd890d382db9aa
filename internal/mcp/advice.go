package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/present"
)

// step is a call that a reply advises.
type step struct {
	Operation string         `json:"operation"` // a tool's name
	Arguments map[string]any `json:"arguments"`
	Reason    string         `json:"reason"`

	written []string // the arguments as the text has them, in order
}

// suggest makes a step. pairs are names and values, and a value that is empty or false is left out.
func suggest(tool, reason string, pairs ...any) step {
	s := step{Operation: tool, Arguments: map[string]any{}, Reason: reason}
	for pair := range slices.Chunk(pairs, 2) {
		name, value := pair[0].(string), pair[1]
		if value == "" || value == false {
			continue
		}
		s.Arguments[name] = value
		if text, isText := value.(string); isText {
			value = `"` + jsonEscapes.Replace(text) + `"`
		}
		s.written = append(s.written, fmt.Sprintf("%q:%v", name, value))
	}
	return s
}

// jsonEscapes leaves control characters to escape, whose escapes are JSON's too.
var jsonEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

func (s step) String() string { return s.Operation + " {" + strings.Join(s.written, ",") + "}" }

const needsDaemon = "this server lacks the privileges, so ask the user to start the daemon (`sudo probe serve`) and then to reconnect this server"

// terms has the tools' words for the options that they offer.
var terms = map[advice.Term]string{
	advice.Service: `"service"`, advice.Host: `"host"`, advice.Duration: `"duration"`, advice.Focus: `"focus"`, advice.Files: `"files"`,
	advice.Func: attachTool, advice.NoCallees: "set callees to false", advice.TraceCaller: "attach to a caller", advice.TraceOne: "attach to one of these",
	advice.ProcessName: "a process's name", advice.Privileges: needsDaemon,
}

// render words a message for a model, and returns the tool calls in it. service is the one
// that was asked about.
func render(message advice.Text, service string) (text string, calls []step) {
	text = message.Render(func(p advice.Part) (string, bool) {
		if words, offered := terms[p.Term]; offered {
			return words, true
		}
		if p.Step == nil {
			return p.Words, false
		}
		call := toolCall(*p.Step, service)
		if call.Operation == "" {
			return p.Words + " (a shell command)", false
		}
		calls = append(calls, call)
		return call.String(), true
	})
	return dwarf.Abbreviate(text), calls
}

// toolCall returns the call that takes a step, or a zero one if there is no tool for it.
// A word in capitals stands for an argument that the model must choose.
func toolCall(s advice.Step, service string) step {
	a, service := s.Arguments, cmp.Or(s.Subject(), service)
	switch s.Operation {
	case advice.OpContext:
		return suggest(contextTool, s.Reason, "service", service, "function", a.Function)
	case advice.OpSearch:
		return suggest(searchTool, s.Reason, "service", service, "query", "WORDS")
	case advice.OpPath:
		return suggest(pathTool, s.Reason, "service", service, "from", a.From, "to", a.To)
	case advice.OpAttach:
		return suggest(profileTool, s.Reason, "service", service)
	case advice.OpServices:
		return suggest(servicesTool, s.Reason)
	case advice.OpTrace:
		return suggest(attachTool, s.Reason, "service", service, "function", cmp.Or(cmp.Or(a.Functions...), "FUNCTION"), "duration", a.Duration.String(),
			"capture_args", a.Args, "wait", true)
	}
	return step{}
}

// maxError bounds the text of a failure.
const maxError = 3000

// remedies has what a model can try after each kind of error.
var remedies = map[advice.Code]string{
	advice.UnknownFunction: "To find a function by keywords, call " + searchTool + ".",
	advice.UnknownSession:  sessionsTool + ` {"status":"all"} lists the sessions.`,
	advice.UnknownProcess:  servicesTool + " shows what is stored and what runs.",
	advice.UnknownService:  servicesTool + " shows what is stored and what runs.",
	advice.EmptyStore:      "Give a pid or a process's name as service; " + servicesTool + " shows them.",
}

// explain words a failure for a model.
func explain(err error, service string) string {
	if errors.Is(err, context.Canceled) {
		return "The call was cancelled."
	}
	text, _ := render(advice.TextOf(err), service)
	// The engine lists candidates on indented lines. Any other break is a target's.
	lines := strings.Split(text, "\n  ")
	for i := range lines {
		lines[i] = escape(lines[i])
	}
	return present.Join("\n", clip(strings.Join(lines, "\n- "), maxError), remedies[advice.CodeOf(err)])
}
