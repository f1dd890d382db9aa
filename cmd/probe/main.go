// Probe profiles live services and finds the functions that make them slow.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/launch"
	"github.com/probe/probe/internal/static/source"
)

func main() {
	source.ServeChild()

	// The first signal ends a measurement in order, and a second one kills.
	ctx, restore := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	context.AfterFunc(ctx, restore)

	a := &app{}
	cmd, err := a.root().ExecuteContextC(ctx)
	if a.local != nil {
		a.local.Close() // which stores what it still measures
	}
	if err == nil {
		os.Exit(a.exitStatus)
	}
	a.status.clear()
	message := dwarf.Abbreviate(err.Error())
	if !a.began {
		// cobra indents its suggestions with a tab, which stderr would escape.
		message = strings.ReplaceAll(message, "\n\t", "\n  ")
	}
	fmt.Fprintln(stderr, "probe:", message)
	if failed, ok := errors.AsType[*launch.StatusError](err); ok {
		os.Exit(failed.Status)
	}
	// Whatever fails before a command begins is cobra's parsing.
	if !a.began || errors.Is(err, advice.Invalid) {
		fmt.Fprintf(stderr, "See `%s --help`.\n", cmd.CommandPath())
		os.Exit(2)
	}
	os.Exit(cmp.Or(a.exitStatus, 1))
}
