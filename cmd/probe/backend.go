package main

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/config"
	"github.com/probe/probe/internal/engine"
	"github.com/probe/probe/internal/server"
)

// backend chooses who does a command's work: the daemon or the
// store that was named, the daemon on the usual socket, or the usual store.
func (a *app) backend(ctx context.Context) (_ api.Backend, err error) {
	if a.user, err = access.Invoker(); err != nil {
		return nil, err
	}
	settings, err := a.loadConfig(a.user, filepath.Join(a.user.ConfigDir(), "probe", "config.yaml"), fs.ErrNotExist, fs.ErrPermission)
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
	return localDaemon{client, a.user}, nil
}

// localDaemon is the client of a daemon on this host. That has another working directory,
// so the paths in requests are made absolute.
type localDaemon struct {
	*server.Client
	user access.User
}

// Call implements api.Backend.
func (d localDaemon) Call(ctx context.Context, name string, request, reply any) (err error) {
	switch req := request.(type) {
	case *api.IndexRequest:
		err = errors.Join(d.resolve(&req.Path), d.resolve(&req.Source.Dir))
	case *api.AttachRequest:
		err = d.resolve(&req.Source.Dir)
	}
	if err != nil {
		return err
	}
	return d.Client.Call(ctx, name, request, reply)
}

// resolve makes a path absolute. Under sudo the daemon's caller is root, so this
// also refuses a path that the invoking user cannot read.
func (d localDaemon) resolve(path *string) (err error) {
	if *path == "" {
		return nil
	}
	if d.user.Credential != nil {
		if err := checkReadable(d.user, *path); err != nil {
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

// loadConfig reads a configuration with a user's rights. It gives the defaults instead
// after any of the tolerated errors, unless --config named the file.
func (a *app) loadConfig(user access.User, usual string, tolerated ...error) (c config.Config, err error) {
	err = user.Do(func() error { c, err = config.Load(cmp.Or(a.config, usual)); return err })
	if a.config == "" && slices.ContainsFunc(tolerated, func(kind error) bool { return errors.Is(err, kind) }) {
		return config.Default(), nil
	}
	return c, err
}
