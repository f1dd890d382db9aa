// Package doctor finds out what this kernel and these privileges allow.
package doctor

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/process"
	"github.com/probe/probe/internal/sampler"
	"github.com/probe/probe/internal/static/source"
	"github.com/probe/probe/internal/store"
	"github.com/probe/probe/internal/uprobe"
)

// Doctor checks the host of one store.
type Doctor struct {
	Store     store.Database
	StorePath string
	// Home is that of the user whose Go toolchain would analyse source.
	Home string
}

// Check carries out api.CheckHost.
func (d Doctor) Check(ctx context.Context, _ access.Permit, _ api.Empty) (*api.DoctorReply, error) {
	var host unix.Utsname
	_ = unix.Uname(&host)
	reply := &api.DoctorReply{Kernel: unix.ByteSliceToString(host.Release[:]), Arch: runtime.GOARCH, Store: d.StorePath}
	for _, c := range []struct {
		name string
		try  func() (string, error)
	}{
		{"privileges", func() (string, error) { return "may load BPF programs", bpf.CheckPrivileges() }},
		{"kernel types", tryBTF},
		{"lockdown", func() (string, error) { return "does not forbid tracing", bpf.CheckLockdown() }},
		{"locked memory", func() (string, error) { return "is no limit to BPF", bpf.CheckMemlock() }},
		{"CPU sampling", trySampling},
		{"wall sampling", tryReading},
		{"other users", needing("may read their processes", "only root's processes can be measured",
			"CAP_DAC_READ_SEARCH", unix.CAP_DAC_READ_SEARCH, unix.CAP_DAC_OVERRIDE)},
		{"deleted files", needing("may read a library that was deleted or replaced", "a deleted or replaced library has no names",
			"CAP_CHECKPOINT_RESTORE", unix.CAP_CHECKPOINT_RESTORE, unix.CAP_SYS_ADMIN)},
		{"kernel symbols", tryKernelSymbols},
		{"uprobes", tryUprobes},
		{"uprobe_multi", tryUprobeMulti},
		{"processes", tryProcesses},
		{"source analysis", func() (string, error) { return source.GoCommand(d.Home) }},
		{"store", func() (string, error) { return d.tryStore(ctx) }},
	} {
		detail, err := c.try()
		if err != nil {
			detail = err.Error()
		}
		reply.Checks = append(reply.Checks, api.Check{Name: c.name, OK: err == nil, Detail: detail})
	}
	return reply, nil
}

func tryUprobeMulti() (string, error) {
	err := bpf.Features().ProcessFilter.Err()
	if errors.Is(err, ebpf.ErrNotSupported) {
		err = fmt.Errorf("%w; probe falls back to a link for each site, and allows fewer", err)
	}
	return "many sites attach and detach at once", err
}

// needing is the check of what any one of some capabilities allows.
func needing(gain, loss, least string, capabilities ...int) func() (string, error) {
	return func() (string, error) {
		if !slices.ContainsFunc(capabilities, bpf.HasCapability) {
			return "", fmt.Errorf("without %s, %s", least, loss)
		}
		return gain, nil
	}
}

func tryBTF() (string, error) {
	if _, err := os.Stat(bpf.BTFPath); err != nil {
		return "", fmt.Errorf("%s is missing; probe needs a kernel built with CONFIG_DEBUG_INFO_BTF", bpf.BTFPath)
	}
	return bpf.BTFPath, nil
}

func tryKernelSymbols() (string, error) {
	const path = "/proc/kallsyms"
	f, err := os.Open(path)
	if err != nil {
		return "", fmt.Errorf("%w; kernel frames have no names", err)
	}
	defer f.Close()
	for lines := bufio.NewScanner(f); lines.Scan(); {
		if address, _, ok := strings.Cut(lines.Text(), " T "); ok {
			if strings.Trim(address, "0") != "" {
				return path, nil
			}
			break
		}
	}
	return "", errors.New(path + " hides its addresses, so kernel frames have no names; they need CAP_SYSLOG, and kernel.kptr_restrict below 2")
}

func tryProcesses() (string, error) {
	// The first pid namespace has a fixed inode, PROC_PID_INIT_INO.
	if namespace, _ := os.Readlink("/proc/self/ns/pid"); namespace != "pid:[4026531836]" {
		return "", errors.New("probe is in a pid namespace, and sees only what runs in it; for other containers, give it the host's pids (--pid=host)")
	}
	return "those of the host and of every container are in sight", nil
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
		return "", advice.Errorf("reading another process needs CAP_SYS_PTRACE; %v", advice.Privileges)
	}
	return "may read other processes' memory", nil
}

func tryUprobes() (string, error) {
	if f := bpf.Features(); f.ProcessFilter.Err() != nil && f.Uprobes.Err() != nil {
		return "", f.Uprobes.Err()
	}
	costs, err := uprobe.HitCosts()
	return fmt.Sprintf("a hit costs %v where the kernel emulates the instruction, and %v elsewhere", costs.Emulated, costs.Stepped), err
}

func (d Doctor) tryStore(ctx context.Context) (string, error) {
	err := d.Store.Read(ctx, func(store.Reader) error { return nil })
	if errors.Is(err, store.ErrEmpty) {
		return d.StorePath + " (not made yet)", nil
	}
	return d.StorePath, err
}
