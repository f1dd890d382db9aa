package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/timetext"
)

// arguments accepts from least to most arguments, or any number from least on
// if most is negative. Its error repeats the command's usage.
func arguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return advice.Invalid.Errorf("an argument is missing; the form is `probe %s`", cmd.Use)
		case most >= 0 && len(args) > most:
			return advice.Invalid.Errorf("the argument %q is one too many; the form is `probe %s`", args[most], cmd.Use)
		}
		return nil
	}
}

// notZero refuses 0 for a flag whose zero the engine would take for the default.
func notZero(name, instead string) runFunc {
	return func(cmd *cobra.Command, _ []string) error {
		if f := cmd.Flag(name); f.Changed && f.Value.String() == "0" {
			return advice.Invalid.Errorf("--%s cannot be 0; %s", name, instead)
		}
		return nil
	}
}

func hostFlag(cmd *cobra.Command, host *string) {
	cmd.Flags().StringVar(host, "host", "", "at a colony, keep to the host of this `name` (default all)")
}

// selectionFlags adds the flags that choose stored data.
func selectionFlags(cmd *cobra.Command, sel *api.Selection) {
	cmd.Flags().StringVar(&sel.Service, "service", "", "the service's `name` (default the one stored last)")
	cmd.Flags().StringVar(&sel.Build, "build", "", "a build's `ID`, or its start (default the newest)")
	hostFlag(cmd, &sel.Host)
	cmd.Flags().Func("since", "read measurements from this `time` on, as 15m, 2d, yesterday, 00:40 or 2026-01-02T15:04:05Z (default the last measured hour)",
		func(text string) (err error) {
			if sel.Since, err = timetext.Time(text, time.Now()); err != nil {
				return fmt.Errorf("it %w", err)
			}
			return nil
		})
}

func serviceFlag(cmd *cobra.Command, name *string) {
	cmd.Flags().StringVar(name, "service", "", "the `name` to store it under (default the executable's)")
}

func sourceFlags(cmd *cobra.Command, source *api.Source) {
	cmd.Flags().StringVar(&source.Dir, "source", "", "the source's `directory` (default the paths that the binary records)")
	cmd.Flags().BoolVar(&source.None, "no-source", false, "read only the binary")
}

// durationFlag is pflag's DurationVar with probe's grammar of durations.
func durationFlag(flags *pflag.FlagSet, value *time.Duration, name string, preset time.Duration, usage string) {
	*value = preset
	flags.Var((*durationValue)(value), name, usage)
}

type durationValue time.Duration

func (d *durationValue) Set(text string) error {
	value, err := timetext.Duration(text)
	if err != nil {
		return fmt.Errorf("it %w", err)
	}
	*d = durationValue(value)
	return nil
}

func (d *durationValue) String() string { return time.Duration(*d).String() }
func (d *durationValue) Type() string   { return "duration" }
