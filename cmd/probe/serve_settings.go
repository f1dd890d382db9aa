package main

import (
	"cmp"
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

// userPath is a path, and the user with whose rights it is opened.
type userPath struct {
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
	store, socket, audit userPath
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
	choose := func(usual userPath, given ...userPath) userPath {
		i := slices.IndexFunc(given, func(f userPath) bool { return f.path != "" })
		if i < 0 || given[i].path == usual.path {
			return usual
		}
		return given[i]
	}

	source := choose(userPath{daemonConfig, self}, userPath{a.config, invoker})
	s.author = source.user
	if s.Config, err = a.loadConfig(s.author, daemonConfig, fs.ErrNotExist); err != nil {
		return s, advise(s.author, err)
	}

	s.store = choose(userPath{daemonStore, self}, userPath{a.db, invoker}, userPath{os.Getenv("PROBE_DB"), invoker}, userPath{s.Store.Path, s.author})
	if s.store.path, err = filepath.Abs(s.store.path); err != nil {
		return s, err
	}
	s.socket = choose(userPath{config.DefaultSocket, self}, userPath{flags.socket, invoker}, userPath{os.Getenv("PROBE_SOCKET"), invoker}, userPath{s.Serve.Socket, s.author})
	s.audit = choose(userPath{filepath.Join(filepath.Dir(s.store.path), "audit.log"), s.store.user}, userPath{s.Access.AuditLog, s.author})
	s.Serve.Listen = cmp.Or(flags.listen, s.Serve.Listen)
	s.Serve.OTLP.HTTP, s.Serve.OTLP.GRPC = cmp.Or(flags.otlpHTTP, s.Serve.OTLP.HTTP), cmp.Or(flags.otlpGRPC, s.Serve.OTLP.GRPC)
	s.Colony.URL = cmp.Or(flags.colony, s.Colony.URL)
	if len(flags.watch) > 0 {
		s.Serve.Watch = nil
	}
	for _, target := range flags.watch {
		s.Serve.Watch = append(s.Serve.Watch, config.Watch{Target: target, Service: flags.service})
	}

	// Analysing source runs programs as its owner, so a user must not name another's.
	for _, w := range s.Serve.Watch {
		if author := s.author.Credential; author != nil && w.Source != "" {
			if owner, err := access.OwnerOf(w.Source); err != nil || owner.Credential == nil || owner.Credential.Uid != author.Uid {
				return s, fmt.Errorf("under sudo, %s may name only source that %s owns, which %s is not; name that in %s", source.path, invoker.Name, w.Source, daemonConfig)
			}
		}
	}
	return s, nil
}
