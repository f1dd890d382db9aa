package main

import (
	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"

	"github.com/probe/probe/internal/access"
)

// manualCommand is for packagers, and so is not listed.
func (a *app) manualCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "manual DIRECTORY",
		Short:  "Write a man page for each command",
		Hidden: true,
		Args:   arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			user, err := access.Invoker()
			if err != nil {
				return err
			}
			cmd.Root().DisableAutoGenTag = true
			return user.Do(func() error {
				return doc.GenManTree(cmd.Root(), &doc.GenManHeader{Section: "1", Source: "probe " + version(), Manual: "probe"}, args[0])
			})
		},
	}
}
