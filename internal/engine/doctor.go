package engine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/process"
	"github.com/probe/probe/internal/sampler"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/store"
	"github.com/probe/probe/internal/uprobe"
)

// Check is one thing that probe needs, and whether it has it.
type Check struct {
	Name   string `json:"name"`
	OK     bool   `json:"ok"`
	Detail string `json:"detail"`
}

// DoctorReply says what this kernel and these privileges allow.
type DoctorReply struct {
	Kernel string  `json:"kernel"`
	Arch   string  `json:"arch"`
	Store  string  `json:"store"`
	Checks []Check `json:"checks"`
	Notes
}

// Doctor tries each feature, on probe's own process.
func (e *Engine) Doctor(ctx context.Context, _ Empty) (*DoctorReply, error) {
	var host unix.Utsname
	_ = unix.Uname(&host)
	reply := &DoctorReply{Kernel: unix.ByteSliceToString(host.Release[:]), Arch: runtime.GOARCH, Store: e.storePath}
	for _, c := range []struct {
		name string
		try  func() (string, error)
	}{
		{"privileges", func() (string, error) { return "may load BPF programs", bpf.CheckPrivileges() }},
		{"kernel types", tryBTF},
		{"lockdown", func() (string, error) { return "does not forbid tracing", bpf.CheckLockdown() }},
		{"CPU sampling", trySampling},
		{"wall sampling", tryReading},
		{"uprobes", tryUprobes},
		{"uprobe_multi", tryMultiLinks},
		{"source analysis", func() (string, error) { return static.GoCommand(e.user.Home) }},
		{"store", func() (string, error) { return e.tryStore(ctx) }},
	} {
		detail, err := c.try()
		if err != nil {
			detail = err.Error()
		}
		reply.Checks = append(reply.Checks, Check{c.name, err == nil, detail})
	}
	return reply, nil
}

func tryBTF() (string, error) {
	const path = "/sys/kernel/btf/vmlinux"
	if _, err := os.Stat(path); err != nil {
		return "", fmt.Errorf("%s is missing; probe needs a kernel built with CONFIG_DEBUG_INFO_BTF", path)
	}
	return path, nil
}

func trySampling() (string, error) {
	self, err := process.Open(os.Getpid())
	if err != nil {
		return "", err
	}
	defer self.Close()
	image, err := self.Image()
	if err != nil {
		return "", err
	}
	defer image.Close()
	s, err := sampler.Start(image, sampler.Options{CPUHz: sampler.DefaultCPUHz, WallHz: sampler.DefaultWallHz})
	if err != nil {
		return "", err
	}
	s.Close()
	return "BPF on perf clock events", nil
}

func tryReading() (string, error) {
	if scope, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope"); strings.TrimSpace(string(scope)) == "3" {
		return "", errors.New("kernel.yama.ptrace_scope is 3, which forbids reading other processes until the next boot")
	}
	if !bpf.HasCapability(unix.CAP_SYS_PTRACE) {
		return "", errors.New("reading another process needs CAP_SYS_PTRACE; run the command with sudo")
	}
	return "may read other processes' memory", nil
}

func tryUprobes() (string, error) {
	costs, err := uprobe.HitCosts()
	return fmt.Sprintf("a hit costs %v where the kernel emulates the instruction, and %v elsewhere", costs.Emulated, costs.Stepped), err
}

func tryMultiLinks() (string, error) {
	if err := bpf.CheckPrivileges(); err != nil {
		return "", err
	}
	if err := uprobe.MultiLinks(); err != nil {
		return "", fmt.Errorf("%w; probe falls back to a link for each site, and allows fewer", err)
	}
	return "many sites attach and detach at once", nil
}

func (e *Engine) tryStore(ctx context.Context) (string, error) {
	err := e.store.Read(ctx, func(*store.Tx) error { return nil })
	if errors.Is(err, store.ErrEmpty) {
		return e.storePath + " (not made yet)", nil
	}
	return e.storePath, err
}
