package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/config"
	"github.com/probe/probe/internal/engine"
	"github.com/probe/probe/internal/mcp"
	"github.com/probe/probe/internal/server"
	"github.com/probe/probe/internal/web"
)

func (a *app) serveCommand() *cobra.Command {
	var given serveFlags
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the daemon: profile services continuously, and let users work without root",
		Long: `Run the daemon: profile services continuously, and let users work without root.

Other commands use it whenever it is there. Users may read and probe their own
processes, and whatever the configuration grants them. Its store is
` + daemonStore + ` and its configuration ` + daemonConfig + `.`,
		Example: "  sudo probe serve --watch shop --watch prometheus\n  sudo probe serve --listen 127.0.0.1:7070",
		Args:    arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			a.began = true
			settings, err := a.daemonSettings(given)
			if err != nil {
				return err
			}
			return serve(cmd.Context(), settings)
		},
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&given.watch, "watch", nil, "profile this `target` continuously, through restarts (repeatable)")
	flags.StringVar(&given.service, "service", "", "the `name` to store a single --watch under (default the executable's)")
	flags.StringVar(&given.socket, "socket", "", "the socket's `path` (default $PROBE_SOCKET, or "+config.DefaultSocket+")")
	flags.StringVar(&given.listen, "listen", "", "also serve the web page, and holders of a token, at this TCP `address`")
	return cmd
}

func serve(ctx context.Context, s daemonSettings) error {
	keepVigil()

	var policy *access.Policy
	if err := s.author.Do(func() (err error) { policy, err = access.NewPolicy(s.Access); return err }); err != nil {
		return advise(s.author, err)
	}
	privileges := bpf.CheckPrivileges()
	if privileges != nil && len(s.Serve.Watch) > 0 {
		return privileges
	}
	socket, err := server.ListenSocket(s.socket.path, s.socket.user)
	if err != nil {
		return advise(s.socket.user, err)
	}
	defer socket.Close()
	listeners, where := []net.Listener{socket}, s.socket.path
	if s.Serve.Listen != "" {
		tcp, url, err := server.ListenTCP(s.Serve, policy, s.author)
		if err != nil {
			return advise(s.author, err)
		}
		defer tcp.Close()
		listeners, where = append(listeners, tcp), where+" and "+url
	}

	e := engine.New(engine.Options{User: s.store.user, Config: s.Config, StorePath: s.store.path, Daemon: true})
	defer e.Close()
	// A store that cannot be used is refused now, and not at each call.
	if _, err := e.Services(ctx, engine.ServicesRequest{}); err != nil {
		return err
	}
	maintain, err := e.Maintainer(logLine)
	if err != nil {
		return err
	}
	audit, err := access.OpenAudit(s.audit.path, s.audit.user)
	if err != nil {
		return advise(s.audit.user, err)
	}
	var tools mcp.Options
	if info, ok := debug.ReadBuildInfo(); ok {
		tools.Version = info.Main.Version
	}
	api := server.New(server.Options{
		Config: s.Config, Policy: policy, Audit: audit, StorePath: s.store.path, Log: logLine,
		Engine: func(c access.Caller) engine.Backend { return e.For(policy, c) },
		MCP:    mcp.NewHTTP(server.BackendOf, tools),
		Page:   web.Files(),
	})

	printf(stderr, "serving %s on %s\n", s.store.path, where)
	if privileges != nil {
		printf(stderr, "note: nothing can be measured: %s\n", privileges.Error())
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return api.Serve(ctx, listeners...) })
	group.Go(func() error { maintain(ctx); return nil })
	return group.Wait()
}

// logLine writes one line, whatever a target or a caller has put in args.
func logLine(format string, args ...any) { printf(stderr, "%s\n", fmt.Sprintf(format, args...)) }

// advise adds the next step to a user's lack of permission.
func advise(user access.User, err error) error {
	switch {
	case !errors.Is(err, fs.ErrPermission):
		return err
	case user.Credential != nil:
		return fmt.Errorf("%w; under sudo, paths that you name are opened as %s, so use the defaults or `sudo env -u SUDO_UID probe serve`", err, user.Name)
	case os.Geteuid() != 0:
		return fmt.Errorf("%w; run the daemon with sudo", err)
	}
	return err
}
