package main

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/config"
	"github.com/probe/probe/internal/engine"
	"github.com/probe/probe/internal/server"
)

// backend begins a command's work, and chooses who does it: the daemon or the
// store that was named, the daemon on the usual socket, or the usual store.
func (a *app) backend(ctx context.Context) (_ api.Backend, err error) {
	a.began = true
	if a.user, err = access.Invoker(); err != nil {
		return nil, err
	}
	settings, err := a.settings(filepath.Join(a.user.ConfigDir(), "probe", "config.yaml"))
	if err != nil {
		return nil, err
	}
	address, db := a.server, a.db
	if address == "" && db == "" {
		address, db = os.Getenv("PROBE_SERVER"), a.user.Getenv("PROBE_DB")
	}
	if address != "" {
		client, err := server.NewClient(address, os.Getenv("PROBE_TOKEN"))
		if err != nil {
			return nil, err
		}
		return a.connect(ctx, client)
	}
	if db == "" {
		switch b, err := a.connect(ctx, server.NewOwnerCheckedClient(cmp.Or(os.Getenv("PROBE_SOCKET"), settings.Serve.Socket), a.user)); {
		case errors.Is(err, server.ErrUntrusted):
			printf(stderr, "note: working alone: %s\n", err.Error())
		case !errors.Is(err, server.ErrNoDaemon) && !errors.Is(err, fs.ErrPermission):
			return b, err
		}
	}
	a.storePath = cmp.Or(db, settings.Store.Path, filepath.Join(a.user.DataDir(), "probe", "probe.duckdb"))
	a.local = engine.New(engine.Options{User: a.user, Config: settings, StorePath: a.storePath})
	return a.local, nil
}

func (a *app) connect(ctx context.Context, client *server.Client) (api.Backend, error) {
	if !client.Local() {
		return client, nil
	}
	status, err := client.Status(ctx)
	if err != nil {
		return nil, err
	}
	a.storePath = status.Store
	return neighbour{client, a.user}, nil
}

// close stores what a local engine still measures.
func (a *app) close() {
	if a.local != nil {
		a.local.Close()
	}
}

// neighbour is a daemon on this host, which has another working directory.
type neighbour struct {
	*server.Client
	user access.User
}

// Call implements api.Backend.
func (n neighbour) Call(ctx context.Context, name string, request, reply any) (err error) {
	switch req := request.(type) {
	case *api.IndexRequest:
		err = errors.Join(n.resolve(&req.Path), n.resolve(&req.Source.Dir))
	case *api.AttachRequest:
		err = n.resolve(&req.Source.Dir)
	}
	if err != nil {
		return err
	}
	return n.Client.Call(ctx, name, request, reply)
}

// resolve makes a path absolute. Under sudo the daemon's caller is root, so this
// also refuses a path that the invoking user cannot read.
func (n neighbour) resolve(path *string) (err error) {
	if *path == "" {
		return nil
	}
	if n.user.Credential != nil {
		if err := checkReadable(n.user, *path); err != nil {
			return err
		}
	}
	*path, err = filepath.Abs(*path)
	return err
}

func checkReadable(user access.User, path string) error {
	return user.Do(func() error {
		f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
		if err == nil {
			f.Close()
		}
		return err
	})
}

// settings reads the file that --config names, or else the usual one if it is there.
func (a *app) settings(usual string) (c config.Config, err error) {
	err = a.user.Do(func() error {
		c, err = config.Load(cmp.Or(a.config, usual))
		if a.config == "" && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission)) {
			c, err = config.Default(), nil
		}
		return err
	})
	return c, err
}
