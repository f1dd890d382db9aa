package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/export"
	"github.com/probe/probe/internal/launch"
)

// formatFor returns the format that a file's extension says.
func formatFor(file string) (string, error) {
	format, known := export.FormatFor(file)
	switch {
	case known:
		return string(format), nil
	case filepath.Ext(file) != "":
		return "", advice.Invalid.Errorf("the name %q does not say which format to write; end it in .svg, .html, .pprof, .folded, .speedscope.json, .dot, .json or .parquet", file)
	}
	return string(export.SVG), nil
}

// save writes a profile, with the user's rights, to the file of -o or to stdout.
func (a *app) save(profile *api.Output) error {
	content, files := profile.Content, profile.Files
	*profile = api.Output{File: a.output}
	if a.output == "" {
		_, err := os.Stdout.Write(content)
		return err
	}
	return a.user.Do(func() error {
		if files == nil {
			return a.writeFile(a.output, content)
		}
		if err := os.MkdirAll(a.output, 0o777); err != nil {
			return cannotWrite(a.output, err)
		}
		for name, content := range files {
			if err := a.writeFile(filepath.Join(a.output, filepath.Base(name)), content); err != nil {
				return err
			}
		}
		return nil
	})
}

func (a *app) writeFile(path string, content []byte) error {
	if err := a.checkOutput(path); err != nil {
		return err
	}
	err := replaceFile(path, content)
	if errors.Is(err, errNotReplaceable) {
		err = writeInPlace(path, content)
	}
	if err != nil {
		return cannotWrite(path, err)
	}
	return nil
}

var errNotReplaceable = errors.New("another file cannot take its place")

// replaceFile renames a complete file over an existing one, so that a failure leaves the
// old one as it is. It returns errNotReplaceable where that would lose a link, another
// owner or a mount, or without the right to write in the directory.
func replaceFile(path string, content []byte) error {
	var old, next unix.Stat_t
	if unix.Lstat(path, &old) != nil || old.Mode&unix.S_IFMT != unix.S_IFREG || old.Nlink != 1 {
		return errNotReplaceable
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".probe-")
	if err != nil {
		return errNotReplaceable
	}
	defer os.Remove(file.Name())
	defer file.Close()
	if unix.Fstat(int(file.Fd()), &next) != nil || next.Uid != old.Uid || next.Gid != old.Gid || file.Chmod(fs.FileMode(old.Mode).Perm()) != nil {
		return errNotReplaceable
	}
	_, err = file.Write(content)
	if err = cmp.Or(err, file.Close()); err != nil {
		return err
	}
	if os.Rename(file.Name(), path) != nil {
		return errNotReplaceable
	}
	return nil
}

// writeInPlace leaves no part of a new file behind.
func writeInPlace(path string, content []byte) error {
	_, statErr := os.Lstat(path)
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	// Room is taken first, so that a full disk leaves an existing file as it is.
	err = unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_KEEP_SIZE, 0, int64(len(content)))
	if !errors.Is(err, unix.ENOSPC) && !errors.Is(err, unix.EDQUOT) {
		_ = file.Truncate(int64(len(content))) // which a pipe or a device refuses
		_, err = file.Write(content)
	}
	if err = cmp.Or(err, file.Close()); err != nil && errors.Is(statErr, fs.ErrNotExist) {
		_ = os.Remove(path)
	}
	return err
}

// checkOutput reports why a file should not be written.
func (a *app) checkOutput(path string) error {
	file, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = unix.Access(filepath.Dir(path), unix.W_OK)
	case err == nil && file.IsDir():
		err = unix.EISDIR
	case err == nil:
		if stored, err := os.Stat(a.storePath); err == nil && os.SameFile(file, stored) {
			return advice.Invalid.Errorf("%s is the store itself; write to another file", path)
		}
		err = unix.Access(path, unix.W_OK)
	}
	if err != nil {
		return cannotWrite(path, err)
	}
	return nil
}

func cannotWrite(path string, err error) error {
	return fmt.Errorf("cannot write %s: %w; give -o another path", path, launch.WithoutPath(err))
}
