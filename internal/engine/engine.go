// Package engine has each of probe's operations once, as a method with a
// request and a reply type. The command line is a thin adapter over it.
//
// Replies are the JSON that users see. A figure that was not measured is nil.
package engine

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"path/filepath"
	"time"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/config"
	"github.com/probe/probe/internal/discovery"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/store"
)

// Options configure an Engine.
type Options struct {
	// User is the one with whose rights files are opened.
	User access.User
	// StorePath and ConfigPath default to files in the user's XDG directories.
	StorePath, ConfigPath string
}

// Engine works on one store for one user.
type Engine struct {
	user      access.User
	config    config.Config
	store     *store.Store
	storePath string
}

// New reads the configuration. It does not touch the store.
func New(opts Options) (*Engine, error) {
	e := &Engine{user: opts.User, storePath: opts.StorePath}
	if e.storePath == "" {
		e.storePath = filepath.Join(e.user.DataDir(), "probe", "probe.duckdb")
	}
	e.store = store.New(store.Options{Path: e.storePath, As: e.user.Do})
	return e, e.user.Do(func() (err error) {
		if opts.ConfigPath != "" {
			e.config, err = config.Load(opts.ConfigPath)
			return err
		}
		e.config, err = config.Load(filepath.Join(e.user.ConfigDir(), "probe", "config.yaml"))
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
			e.config, err = config.Default(), nil
		}
		return err
	})
}

func (e *Engine) own(build static.Build) discovery.Own {
	if len(e.config.OwnPackages) > 0 {
		return e.config.OwnPackages
	}
	return discovery.Own{build.OwnPrefix}
}

// RequestError is a request that is wrong in itself, whatever is stored or running.
type RequestError struct{ error }

// BadRequest returns a RequestError.
func BadRequest(format string, args ...any) error { return RequestError{fmt.Errorf(format, args...)} }

// Notes is part of every reply.
type Notes struct {
	Warnings []string `json:"warnings,omitempty"`
}

func (n *Notes) warn(format string, args ...any) {
	n.Warnings = append(n.Warnings, fmt.Sprintf(format, args...))
}

// Notices returns the reply's warnings.
func (n *Notes) Notices() []string { return n.Warnings }

// Period says what a reply's measurements are of.
type Period struct {
	BuildID string    `json:"build_id"`
	From    time.Time `json:"from,omitzero"`
	To      time.Time `json:"to,omitzero"`
}

// figure rounds a measured value to the four digits that can mean anything.
func figure(value float64) *float64 {
	if value != 0 {
		scale := math.Pow(10, 3-math.Floor(math.Log10(math.Abs(value))))
		scale = max(scale, 1)
		value = math.Round(value*scale) / scale
	}
	return &value
}

// figureIf is figure for a value that may not have been measured.
func figureIf(value float64, measured bool) *float64 {
	if !measured {
		return nil
	}
	return figure(value)
}

func millis(d time.Duration, measured bool) *float64 {
	return figureIf(float64(d)/float64(time.Millisecond), measured)
}
