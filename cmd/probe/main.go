// Probe profiles live services and finds the functions that make them slow.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/probe/probe/internal/engine"
	"github.com/probe/probe/internal/static"
)

func main() {
	static.ServeChild()

	// The first signal ends a measurement in order, and a second one kills.
	ctx, restore := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	context.AfterFunc(ctx, restore)

	a := &app{}
	cmd, err := a.root().ExecuteContextC(ctx)
	a.close()
	if err == nil {
		return
	}
	a.status.clear()
	fmt.Fprintln(stderr, "probe:", err)
	// Whatever fails before a command begins is cobra's parsing.
	if !a.began || errors.As(err, new(engine.RequestError)) {
		fmt.Fprintf(stderr, "See `%s --help`.\n", cmd.CommandPath())
		os.Exit(2)
	}
	os.Exit(1)
}
