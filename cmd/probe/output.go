package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/probe/probe/internal/engine"
	"github.com/probe/probe/internal/export"
)

// formatFor returns the format that a file's extension says.
func formatFor(file string) (string, error) {
	format, known := export.FormatFor(file)
	switch {
	case known:
		return string(format), nil
	case filepath.Ext(file) != "":
		return "", engine.BadRequest("the name %q does not say which format to write; end it in .svg, .pprof or .folded", file)
	}
	return string(export.SVG), nil
}

// save writes a profile, with the user's rights, to the file of -o or to stdout.
func (a *app) save(profile *engine.Output) error {
	content := profile.Content
	*profile = engine.Output{File: a.output}
	if a.output == "" {
		_, err := os.Stdout.Write(content)
		return err
	}
	return a.user.Do(func() error {
		if err := a.checkOutput(); err != nil {
			return err
		}
		_, statErr := os.Lstat(a.output)
		if err := os.WriteFile(a.output, content, 0o666); err != nil {
			if errors.Is(statErr, fs.ErrNotExist) {
				_ = os.Remove(a.output)
			}
			return cannotWrite(a.output, err)
		}
		return nil
	})
}

// checkOutput reports why the file of -o should not be written.
func (a *app) checkOutput() error {
	file, err := os.Stat(a.output)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = unix.Access(filepath.Dir(a.output), unix.W_OK)
	case err == nil && file.IsDir():
		err = unix.EISDIR
	case err == nil:
		if stored, err := os.Stat(a.storePath); err == nil && os.SameFile(file, stored) {
			return engine.BadRequest("%s is the store itself; write to another file", a.output)
		}
		err = unix.Access(a.output, unix.W_OK)
	}
	if err != nil {
		return cannotWrite(a.output, err)
	}
	return nil
}

func cannotWrite(path string, err error) error {
	return fmt.Errorf("cannot write %s: %w; give -o another path", path, engine.WithoutPath(err))
}
