package engine

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/goruntime"
	"github.com/probe/probe/internal/process"
)

// target is a live process that can be measured.
type target struct {
	*process.Image
	layout *goruntime.Layout
	// noLayout says why layout is nil.
	noLayout error
}

func openTarget(name string) (_ *target, err error) {
	p, err := process.Find(name)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			p.Close()
		}
	}()
	if p.PID == os.Getpid() {
		return nil, fmt.Errorf("pid %d is this command itself; give the pid of a service", p.PID)
	}
	if p.Interpreted() {
		return nil, fmt.Errorf("pid %d is a script or shell run by %s (%.60s), and probe reads compiled programs; if it started one, give that one's pid",
			p.PID, filepath.Base(p.Path), strings.Join(p.Args(), " "))
	}
	if err := bpf.CheckPrivileges(); err != nil {
		return nil, err
	}
	image, err := p.Image()
	if err != nil {
		return nil, err
	}
	if image.Arch != runtime.GOARCH {
		image.Close()
		return nil, fmt.Errorf("%s is built for %s and runs under an emulator here, which hides its code", p.Path, image.Arch)
	}
	t := &target{Image: image, noLayout: fmt.Errorf("%s is not a Go program", p.Path)}
	if image.Go != nil {
		t.noLayout = image.Guard(func() (err error) {
			t.layout, err = goruntime.ReadLayout(image.Binary)
			return err
		})
	}
	return t, nil
}

func (t *target) close() {
	_ = t.Close()
	t.Process.Close()
}
