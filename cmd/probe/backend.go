package main

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/config"
	"github.com/probe/probe/internal/engine"
)

// backend begins a command's work, and chooses who does it.
func (a *app) backend(ctx context.Context) (_ engine.Backend, err error) {
	a.began = true
	if a.user, err = access.Invoker(); err != nil {
		return nil, err
	}
	settings, err := a.settings(filepath.Join(a.user.ConfigDir(), "probe", "config.yaml"))
	if err != nil {
		return nil, err
	}
	a.storePath = cmp.Or(a.db, os.Getenv("PROBE_DB"), settings.Store.Path, filepath.Join(a.user.DataDir(), "probe", "probe.duckdb"))
	return engine.New(engine.Options{User: a.user, Config: settings, StorePath: a.storePath}), nil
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
