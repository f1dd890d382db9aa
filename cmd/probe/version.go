package main

import (
	"io"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print probe's version",
		Args:  arguments(0, 0),
		RunE: func(*cobra.Command, []string) error {
			a.began = true
			reply := struct {
				Version   string `json:"version"`
				GoVersion string `json:"go_version"`
				Arch      string `json:"arch"`
			}{"(unknown)", runtime.Version(), runtime.GOARCH}
			if info, ok := debug.ReadBuildInfo(); ok {
				reply.Version = info.Main.Version
			}
			return a.print(reply, func(w io.Writer) {
				printf(w, "probe %s, built with %s for %s\n", reply.Version, reply.GoVersion, reply.Arch)
			})
		},
	}
}
