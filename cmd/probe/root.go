package main

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/engine"
	"github.com/probe/probe/internal/present"
)

// app is the state that all commands share.
type app struct {
	json       bool
	db, config string
	server     string
	output     string // of -o
	began      bool   // the command line was parsed, and the command is running
	exitStatus int    // of the program that `probe run` ran
	// These are set by backend.
	user      access.User
	storePath string         // empty for a daemon that is reached by TCP
	local     *engine.Engine // nil for any daemon

	status statusLine
}

func (a *app) root() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:   "probe",
		Short: "Find the function that makes a live service slow",
		Long: `probe measures a running service, without rebuilding or restarting it, and
stores a call graph in which each callee has its share of its caller's wall time.`,
		Example: `  sudo probe attach 4242          measure for 10 s, and report
  probe search checkout           find functions by words
  probe context handleCheckout    callers, callees and their shares
  probe export -o flame.svg       draw a flame graph`,
		PersistentPreRun: func(*cobra.Command, []string) { a.began = true },
		SilenceErrors:    true,
		SilenceUsage:     true,
	}
	a.versionFlag(root)
	flags := root.PersistentFlags()
	flags.BoolVar(&a.json, "json", false, "print the result as JSON")
	flags.StringVar(&a.db, "db", "", "the store's `file` (default $PROBE_DB, or ~/.local/share/probe/probe.duckdb)")
	flags.StringVar(&a.server, "server", "", "the daemon's `socket` or URL (default $PROBE_SERVER, or without --db the daemon of this host)")
	flags.StringVar(&a.config, "config", "", "the configuration `file` (default ~/.config/probe/config.yaml)")
	root.AddCommand(
		a.attachCommand(), a.runCommand(), a.traceCommand(), a.indexCommand(),
		a.searchCommand(), a.contextCommand(), a.pathCommand(), a.impactCommand(), a.endpointsCommand(), a.askCommand(), a.diffCommand(),
		a.exportCommand(), a.servicesCommand(), a.sqlCommand(),
		a.uiCommand(), a.serveCommand(), a.mcpCommand(), a.doctorCommand(), a.versionCommand(), a.manualCommand(),
	)
	root.InitDefaultHelpCmd()
	if help, _, err := root.Find([]string{"help"}); err == nil {
		help.Args = knownTopic
	}
	// cobra checks the arguments only of a command that can run, and would pass
	// its help off as the script for a shell that it does not know.
	root.InitDefaultCompletionCmd()
	if completion, _, err := root.Find([]string{"completion"}); err == nil {
		completion.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	}
	return root
}

// knownTopic refuses help on an unknown command, for which cobra would
// report success.
func knownTopic(help *cobra.Command, args []string) error {
	if _, rest, err := help.Root().Find(args); err != nil || len(rest) > 0 {
		return advice.Invalid.Errorf("there is no command %q; `probe help` lists them", strings.Join(args, " "))
	}
	return nil
}

type runFunc = func(*cobra.Command, []string) error

// operation makes a command's body from an engine's operation and the printing
// of its reply as text. A reply that comes with an error is not printed.
func operation[R any](a *app, do func(context.Context, api.Backend, []string) (R, error), text func(io.Writer, R)) runFunc {
	return func(cmd *cobra.Command, args []string) error {
		b, err := a.backend(cmd.Context())
		if err != nil {
			return err
		}
		reply, err := do(cmd.Context(), b, args)
		if err != nil {
			return err
		}
		return a.reply(any(reply).(api.Noted), func(w io.Writer) { text(w, reply) })
	}
}

// query is operation for a command that sends one request, which its flags have filled in.
// The arguments go to the operands in order, and the last operand takes all that are left.
func query[Request, Reply any](a *app, op api.Operation[Request, Reply], req *Request, text func(io.Writer, *Reply), operands ...*string) runFunc {
	return operation(a, func(ctx context.Context, b api.Backend, args []string) (*Reply, error) {
		for i, arg := range args {
			operand := operands[min(i, len(operands)-1)]
			*operand = present.Join(" ", *operand, arg)
		}
		return op.On(ctx, b, *req)
	}, text)
}

// reply prints a reply's warnings, and then the reply.
func (a *app) reply(r api.Noted, text func(io.Writer)) error {
	a.status.clear()
	notes := r.Noted()
	if notes.NextSteps == nil { // sql and run are not operations, whose steps the engine lists
		notes.ListSteps("")
	}
	notes.Advice = nil // the messages are in the command line's words already
	for _, warning := range notes.Warnings {
		printf(stderr, "note: %s\n", dwarf.Abbreviate(warning))
	}
	if notes.Failed {
		a.exitStatus = cmp.Or(a.exitStatus, 1)
	}
	return a.print(r, text)
}

// print writes a result to stdout, as JSON or as text.
func (a *app) print(reply any, text func(io.Writer)) error {
	var out strings.Builder
	if a.json {
		encoder := json.NewEncoder(&out)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(reply); err != nil {
			return err
		}
	} else {
		text(&out)
	}
	_, err := io.WriteString(stdout, out.String())
	return err
}
