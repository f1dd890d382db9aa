package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/config"
)

const (
	daemonStore  = "/var/lib/probe/probe.duckdb"
	daemonConfig = "/etc/probe/config.yaml"
)

// serveFlags override the daemon's configuration.
type serveFlags struct {
	watch                      []string
	service, socket, listen    string
	colony, otlpHTTP, otlpGRPC string
}

// file is a path, and the user with whose rights it is opened.
type file struct {
	path string
	user access.User
}

// daemonSettings are what the daemon runs with.
//
// It acts as itself on its default paths, and on those in its default
// configuration. Under sudo, a path that the invoking user chose, by a flag or
// in a configuration of their own, is opened with that user's rights.
type daemonSettings struct {
	config.Config
	// author opens the tokens and TLS files that the configuration names.
	author               access.User
	store, socket, audit file
}

func (a *app) daemonSettings(flags serveFlags) (s daemonSettings, err error) {
	switch {
	case a.server != "":
		return s, advice.Invalid.Errorf("--server is for clients; say where to serve with --socket or --listen")
	case flags.service != "" && len(flags.watch) != 1:
		return s, advice.Invalid.Errorf("--service names one --watch; name several under serve.watch in the configuration")
	case slices.Contains(flags.watch, ""):
		return s, advice.Invalid.Errorf("--watch needs a pid or a process's name")
	}
	invoker, err := access.Invoker()
	if err != nil {
		return s, err
	}
	self := access.Self()
	// choose takes the first path that is given.
	choose := func(usual file, given ...file) file {
		i := slices.IndexFunc(given, func(f file) bool { return f.path != "" })
		if i < 0 || given[i].path == usual.path {
			return usual
		}
		return given[i]
	}

	source := choose(file{daemonConfig, self}, file{a.config, invoker})
	s.author = source.user
	err = s.author.Do(func() error {
		if s.Config, err = config.Load(source.path); a.config == "" && errors.Is(err, fs.ErrNotExist) {
			s.Config, err = config.Default(), nil
		}
		return err
	})
	if err != nil {
		return s, advise(s.author, err)
	}

	s.store = choose(file{daemonStore, self}, file{a.db, invoker}, file{os.Getenv("PROBE_DB"), invoker}, file{s.Store.Path, s.author})
	if s.store.path, err = filepath.Abs(s.store.path); err != nil {
		return s, err
	}
	s.socket = choose(file{config.DefaultSocket, self}, file{flags.socket, invoker}, file{os.Getenv("PROBE_SOCKET"), invoker}, file{s.Serve.Socket, s.author})
	s.audit = choose(file{filepath.Join(filepath.Dir(s.store.path), "audit.log"), s.store.user}, file{s.Access.AuditLog, s.author})
	s.Serve.Listen = cmp.Or(flags.listen, s.Serve.Listen)
	s.Serve.OTLP.HTTP, s.Serve.OTLP.GRPC = cmp.Or(flags.otlpHTTP, s.Serve.OTLP.HTTP), cmp.Or(flags.otlpGRPC, s.Serve.OTLP.GRPC)
	s.Colony.URL = cmp.Or(flags.colony, s.Colony.URL)
	if len(flags.watch) > 0 {
		s.Serve.Watch = nil
	}
	for _, target := range flags.watch {
		s.Serve.Watch = append(s.Serve.Watch, config.Watch{Target: target, Service: flags.service})
	}

	// Source is analysed as its owner, and that runs programs.
	for _, w := range s.Serve.Watch {
		if author := s.author.Credential; author != nil && w.Source != "" {
			if owner, err := access.OwnerOf(w.Source); err != nil || owner.Credential == nil || owner.Credential.Uid != author.Uid {
				return s, fmt.Errorf("under sudo, %s may name only source that %s owns, which %s is not; name that in %s", source.path, invoker.Name, w.Source, daemonConfig)
			}
		}
	}
	return s, nil
}
