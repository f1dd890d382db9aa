package main

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"net"

	"github.com/spf13/cobra"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/config"
	"github.com/probe/probe/internal/server"
	"github.com/probe/probe/internal/web"
)

func (a *app) uiCommand() *cobra.Command {
	var listen string
	cmd := &cobra.Command{
		Use:   "ui",
		Short: "Serve the web page on this machine",
		Long: `Serve the web page on this machine, over your store or through the daemon.

Other users can reach a loopback port too, so the URL that is printed holds a new
token. Whoever has it has your rights until probe ends.`,
		Example: "  probe ui\n  sudo probe ui --listen 127.0.0.1:7071    can trace without a daemon",
		Args:    arguments(0, 0),
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.serveUI(cmd.Context(), listen) },
	}
	cmd.Flags().StringVar(&listen, "listen", "127.0.0.1:0", "the loopback `address`; port 0 is a free one")
	return cmd
}

func (a *app) serveUI(ctx context.Context, listen string) error {
	if address, err := net.ResolveTCPAddr("tcp", listen); err != nil || !address.IP.IsLoopback() {
		return advice.Invalid.Errorf("%q is not a loopback address and port, such as 127.0.0.1:7071; for other hosts, use an SSH tunnel or `probe serve --listen`", listen)
	}
	b, err := a.backend(ctx)
	if err != nil {
		return err
	}
	// A store or a daemon that cannot be used is refused now, and not in the page.
	if _, err := api.ListServices.On(ctx, b, api.ServicesRequest{}); err != nil {
		return err
	}
	if a.local != nil {
		prepareToMeasure()
	}

	token, settings := rand.Text(), config.Default()
	settings.Serve.Listen = listen
	policy, err := access.NewPolicy(config.Access{Tokens: []config.Token{{Name: "ui", SHA256: fmt.Sprintf("%x", sha256.Sum256([]byte(token)))}}})
	if err != nil {
		return err
	}
	listener, url, err := server.ListenTCP(settings.Serve, policy, a.user)
	if err != nil {
		return err
	}
	defer listener.Close()
	url += "/#token=" + token
	if err := a.print(map[string]string{"url": url}, func(w io.Writer) { printf(w, "%s\n", url) }); err != nil {
		return err
	}
	printf(stderr, "Open that URL in a browser. Ctrl-C stops serving.\n")
	return server.New(server.Options{
		Config: settings, Policy: policy, Page: web.Files(), Log: logLine,
		Engine: func(access.Caller) api.Backend { return b },
	}).Serve(ctx, listener)
}
