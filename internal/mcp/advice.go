package mcp

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/dwarf"
)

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
		call, offered := toolCall(*p.Step, service)
		if !offered {
			return p.Words + " (a shell command)", false
		}
		calls = append(calls, call)
		return call.String(), true
	})
	return dwarf.Abbreviate(text), calls
}

// toolCall returns the call that takes a step, if there is a tool for it. A word in capitals
// stands for an argument that the model must choose.
func toolCall(s advice.Step, service string) (_ step, offered bool) {
	a, service := s.Arguments, cmp.Or(s.Subject(), service)
	switch s.Operation {
	case advice.OpContext:
		return suggest(contextTool, "service", service, "function", a.Function), true
	case advice.OpSearch:
		return suggest(searchTool, "service", service, "query", "WORDS"), true
	case advice.OpPath:
		return suggest(pathTool, "service", service, "from", a.From, "to", a.To), true
	case advice.OpAttach:
		return suggest(profileTool, "service", service), true
	case advice.OpServices:
		return suggest(servicesTool), true
	case advice.OpTrace:
		return suggest(attachTool, "service", service, "function", cmp.Or(cmp.Or(a.Functions...), "FUNCTION"), "duration", a.Duration.String(),
			"capture_args", flag(a.Args, "true"), "wait", "true"), true
	}
	return step{}, false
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
		lines[i] = inert(lines[i])
	}
	return join("\n", clip(strings.Join(lines, "\n- "), maxError), remedies[advice.CodeOf(err)])
}
