package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"

	"github.com/spf13/cobra"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/config"
	"github.com/probe/probe/internal/server"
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
		Example: "  sudo probe serve --watch shop --watch prometheus\n  sudo probe serve --listen 127.0.0.1:7070\n" +
			"  sudo probe serve --watch shop --otlp-grpc 127.0.0.1:4317 --colony https://colony.example.com:7070",
		Args: arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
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
	flags.StringVar(&given.listen, "listen", "", "also serve the web page, /metrics, agents and other holders of a token at this TCP `address`")
	flags.StringVar(&given.colony, "colony", "", "report to the daemon at this `URL`, with the token in colony.token_file or $PROBE_TOKEN")
	flags.StringVar(&given.otlpHTTP, "otlp-http", "", "take OpenTelemetry spans over HTTP at this `address`, such as 127.0.0.1:4318")
	flags.StringVar(&given.otlpGRPC, "otlp-grpc", "", "take OpenTelemetry spans over gRPC at this `address`, such as 127.0.0.1:4317")
	return cmd
}

func serve(ctx context.Context, s daemonSettings) error {
	prepareToMeasure()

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

	receivers, err := s.listenForSpans(policy)
	for _, r := range receivers {
		defer r.Close()
	}
	if err != nil {
		return err
	}
	d := &daemon{settings: s, policy: policy}
	if err := d.open(ctx); err != nil {
		return err
	}
	printf(stderr, "serving %s on %s\n", d.storeName, where)
	for _, r := range receivers {
		printf(stderr, "taking spans over OTLP/%s at %s\n", r.protocol, r.Address)
	}
	if privileges != nil && d.hub == nil {
		printf(stderr, "note: nothing can be measured: %s\n", privileges.Error())
	}
	if d.storeErr != nil {
		printf(stderr, "note: %s\n", d.storeErr.Error())
	}
	return d.run(ctx, listeners, receivers)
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
