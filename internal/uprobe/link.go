package uprobe

import (
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/process"
)

// Limits on the sites of one session. Each single link takes a tenth of a
// second to close, and older kernels do little of that in parallel.
const (
	maxSites           = 5000
	maxSingleLinkSites = 200
)

// linker attaches a program to instructions of one process.
type linker struct {
	multi bool // one uprobe_multi link for many sites, instead of a link for each
}

// newLinker uses uprobe_multi links if this kernel's apply to every thread of a
// process, unless singleLinks is set. Single links do so on all kernels.
func newLinker(singleLinks bool) linker {
	return linker{multi: !singleLinks && bpf.Features().ProcessFilter.Err() == nil}
}

func (l linker) attachType() ebpf.AttachType {
	if l.multi {
		return ebpf.AttachTraceUprobeMulti
	}
	return ebpf.AttachNone
}

func (l linker) maxSites() int {
	if l.multi {
		return maxSites
	}
	return maxSingleLinkSites
}

func (l linker) emptyProgram() (*ebpf.Program, error) { return ebpf.NewProgram(l.emptySpec()) }

func (l linker) emptySpec() *ebpf.ProgramSpec {
	return &ebpf.ProgramSpec{
		Type: ebpf.Kprobe, AttachType: l.attachType(), License: "Dual MIT/GPL",
		Instructions: asm.Instructions{asm.Mov.Imm(asm.R0, 0), asm.Return()},
	}
}

// links is a set of probes. The kernel removes them when their descriptors
// close, so they cannot outlive probe however it dies.
type links []io.Closer

// attachTo has a keeper attach to a process. It first checks that the process is alive,
// because a link names it by its pid, which another process may have taken since.
func (l linker) attachTo(k *keeper, p *process.Process, at placement, prog *ebpf.Program, offSwitch *ebpf.Map) (*lease, error) {
	if !p.Alive() {
		return nil, fmt.Errorf("pid %d: %w", p.PID, process.ErrGone)
	}
	if p.Thread() != p.PID {
		return nil, fmt.Errorf("pid %d cannot be probed, because its first thread has exited and the kernel places uprobes by that thread; it can still be sampled", p.PID)
	}
	return k.lease(leaseRequest{PID: p.PID, Multi: l.multi, Offsets: at.offsets}, at.file, prog, offSwitch)
}

// attach probes offsets of an open executable, in one process alone: others
// that run the same file get no breakpoints. Only a keeper calls it for a target.
func (l linker) attach(file *os.File, pid int, prog *ebpf.Program, offsets []dwarf.Offset) (links, error) {
	// By descriptor, since the path may have been given to another file.
	exe, err := link.OpenExecutable(fmt.Sprintf("/proc/self/fd/%d", file.Fd()))
	if err != nil {
		return nil, err
	}
	addresses := make([]uint64, len(offsets))
	for i, offset := range offsets {
		addresses[i] = uint64(offset)
	}
	if l.multi {
		all, err := exe.UprobeMulti(nil, prog, &link.UprobeMultiOptions{Addresses: addresses, PID: uint32(pid)})
		if err != nil {
			return nil, bpf.Explain("attaching uprobes", err)
		}
		return links{all}, nil
	}
	var attached links
	for _, address := range addresses {
		one, err := exe.Uprobe("", prog, &link.UprobeOptions{Address: address, PID: pid})
		if err != nil {
			attached.close()
			return nil, bpf.Explain("attaching a uprobe", err)
		}
		attached = append(attached, one)
	}
	return attached, nil
}

// close removes the probes. Most of a close is waiting for a grace period,
// which closes in parallel share.
func (ls links) close() {
	var wg sync.WaitGroup
	for _, l := range ls {
		wg.Go(func() { _ = l.Close() })
	}
	wg.Wait()
}
