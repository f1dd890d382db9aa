package main

import (
	"context"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/launch"
)

const defaultDuration = 10 * time.Second

func (a *app) attachCommand() *cobra.Command {
	var req api.AttachRequest
	cmd := &cobra.Command{
		Use:   "attach TARGET",
		Short: "Measure a running process, store the result and report where its time goes",
		Long: `Measure a running process, store the result and report where its time goes.

TARGET is a pid, a process name or container:ID. The process is never stopped or
changed. Ctrl-C ends the measurement early and keeps it.`,
		Example: "  sudo probe attach 4242\n  sudo probe attach shop --duration 30s --func handleCheckout -o flame.svg",
		Args:    arguments(1, 1),
		RunE: operation(a, func(ctx context.Context, b api.Backend, args []string) (*api.AttachReply, error) {
			req.Target = args[0]
			return a.attach(&req, func() (*api.AttachReply, error) {
				return api.AttachProcess.On(api.WithObserver(ctx, a.observer(req.Duration)), b, req)
			})
		}, writeReport),
	}
	a.attachFlags(cmd, &req, defaultDuration, "how long to measure; 0 is until Ctrl-C")
	hostFlag(cmd, &req.Host)
	return cmd
}

func (a *app) runCommand() *cobra.Command {
	req := launch.Request{Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
	cmd := &cobra.Command{
		Use:   "run -- COMMAND...",
		Short: "Start a program and measure it from its first instruction",
		Long: `Start a program and measure it from its first instruction.

The program runs as you, also under sudo. If it is still running when the
measurement ends, it is sent SIGTERM. With --json, its output goes to stderr.

probe exits with the program's status, as a shell gives it: 128+N after signal N,
126 if it cannot be run and 127 if it is not found. If probe ends the program
because --duration has passed, the status is 0.`,
		Example: "  sudo probe run -- ./importer data.csv\n  sudo probe run --duration 30s -- ./server",
		Args:    arguments(1, -1),
		RunE: operation(a, func(ctx context.Context, b api.Backend, args []string) (*launch.Reply, error) {
			observer := a.observer(req.Duration)
			observer.Progress = nil // the terminal is the program's
			req.Command = args
			if a.json {
				req.Stdout = os.Stderr
			}
			var reply *launch.Reply
			_, err := a.attach(&req.AttachRequest, func() (_ *api.AttachReply, err error) {
				if reply, err = launch.Run(api.WithObserver(ctx, observer), b, a.user, req); err != nil {
					return nil, err
				}
				if reply.ExitStatus != nil {
					a.exitStatus = *reply.ExitStatus
				}
				return &reply.AttachReply, nil
			})
			return reply, err
		}, func(w io.Writer, r *launch.Reply) { writeReport(w, &r.AttachReply) }),
	}
	a.attachFlags(cmd, &req.AttachRequest, 0, "how long to measure; 0 is until the program exits, or Ctrl-C")
	cmd.Flags().SetInterspersed(false)
	return cmd
}

// attach runs a measurement, and writes the profile that -o asks for.
func (a *app) attach(req *api.AttachRequest, measure func() (*api.AttachReply, error)) (reply *api.AttachReply, err error) {
	switch a.output {
	case "":
		return measure()
	case "-":
		return nil, advice.Invalid.Errorf("the report takes stdout; give -o a file, or use `probe export` afterwards")
	}
	if req.Format, err = formatFor(a.output); err != nil {
		return nil, err
	}
	if err := a.user.Do(func() error { return a.checkOutput(a.output) }); err != nil {
		return nil, err
	}
	if reply, err = measure(); err != nil || reply.Failed && reply.Content == nil {
		return reply, err
	}
	if err := a.save(&reply.Output); err != nil {
		reply.FailToExport(err)
	}
	return reply, nil
}

func (a *app) attachFlags(cmd *cobra.Command, req *api.AttachRequest, duration time.Duration, durationHelp string) {
	flags := cmd.Flags()
	durationFlag(flags, &req.Duration, "duration", duration, durationHelp)
	flags.StringArrayVar(&req.Functions, "func", nil, "time every call of this `function`, instead of the busiest ones (repeatable)")
	flags.BoolVar(&req.NoUprobes, "no-uprobes", false, "only sample; time no function")
	flags.IntVar(&req.Hz, "hz", 99, "CPU samples a second; goroutines are sampled at half that `rate`")
	cmd.PreRunE = notZero("hz", "give a rate of 1 Hz or more")
	flags.StringVarP(&a.output, "output", "o", "", "also write the profile to this `file` (.svg, .html, .pprof, .folded or .speedscope.json)")
	serviceFlag(cmd, &req.Service)
	sourceFlags(cmd, &req.Source)
}
