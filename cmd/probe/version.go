package main

import (
	"io"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return info.Main.Version
	}
	return "(unknown)"
}

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print probe's version",
		Args:  arguments(0, 0),
		RunE:  func(*cobra.Command, []string) error { return a.printVersion() },
	}
}

// versionFlag makes `probe --version` the same as `probe version`. cobra's own
// flag would ignore --json.
func (a *app) versionFlag(root *cobra.Command) {
	asked := root.Flags().Bool("version", false, "print probe's version")
	root.RunE = func(cmd *cobra.Command, _ []string) error {
		if *asked {
			return a.printVersion()
		}
		return cmd.Help()
	}
}

func (a *app) printVersion() error {
	reply := struct {
		Version   string `json:"version"`
		GoVersion string `json:"go_version"`
		Arch      string `json:"arch"`
	}{version(), runtime.Version(), runtime.GOARCH}
	return a.print(reply, func(w io.Writer) {
		printf(w, "probe %s, built with %s for %s\n", reply.Version, reply.GoVersion, reply.Arch)
	})
}
