package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/mcp"
)

func (a *app) mcpCommand() *cobra.Command {
	var tools string
	cmd := &cobra.Command{
		Use:   "mcp",
		Short: "Serve an AI assistant over the Model Context Protocol, on stdin and stdout",
		Long: `Serve an AI assistant over the Model Context Protocol, on stdin and stdout.

The assistant's client starts this command. It measures through the daemon
(probe serve) if that is running, and otherwise with its own privileges.`,
		Example: "  claude mcp add probe -- probe mcp",
		Args:    arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if tools != "core" && tools != "all" {
				return advice.Invalid.Errorf("--tools must be core or all, not %q", tools)
			}
			b, err := a.backend(cmd.Context())
			if err != nil {
				return err
			}
			if onTerminal(os.Stdin) {
				printf(stderr, "waiting for an MCP client's messages on stdin; Ctrl-D ends\n")
			}
			prepareToMeasure()
			opts := mcp.Options{AllTools: tools == "all", Version: version()}
			return mcp.ServeStdio(cmd.Context(), b, os.Stdin, stdout, opts)
		},
	}
	cmd.Flags().StringVar(&tools, "tools", "core", "offer this `set` of tools: core or all")
	return cmd
}
