package endpoint

import (
	"errors"
	"fmt"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/ringbuf"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/goruntime"
	"github.com/probe/probe/internal/uprobe"
)

// What the budget charges for the program's own work, on top of the trap.
const (
	hitWork   = 1400 * time.Nanosecond
	panicWork = 3 * time.Microsecond
)

// program is bpf/requests.c, loaded for one process.
type program struct {
	bpf.RequestsObjects
	events, wakeups *ringbuf.Reader
	attacher        uprobe.Attacher
	begins, others  []uprobe.Hook
}

func (p *program) load(s *servers, opts Options) error {
	costs, err := uprobe.HitCosts()
	if err != nil {
		return err
	}
	spec, err := bpf.LoadRequests()
	if err != nil {
		return err
	}
	p.attacher = uprobe.NewAttacher(s.image, opts.singleLinks)
	spec.Programs["on_hit"].AttachType = p.attacher.AttachType()
	for itab, status := range s.writers {
		spec.Maps["writers"].Contents = append(spec.Maps["writers"].Contents, ebpf.MapKV{Key: itab, Value: status})
	}
	if err := s.image.Guard(func() error {
		p.describeSites(s, costs, spec.Maps["sites"])
		return errors.Join(
			spec.Variables["link_filters"].Set(p.attacher.Filters()),
			spec.Variables["header_layout"].Set(s.headers),
			spec.Variables["server_code"].Set(s.serverCode()),
		)
	}); err != nil {
		return err
	}
	target, err := goruntime.Target(s.image.Process, opts.Layout)
	if err != nil {
		return err
	}
	if err := bpf.Load(spec, target, &p.RequestsObjects); err != nil {
		return err
	}
	if p.events, err = ringbuf.NewReader(p.Events); err != nil {
		return fmt.Errorf("mapping the buffer of requests: %w", err)
	}
	p.events.SetDeadline(time.Now()) // so that reading it never waits
	if p.wakeups, err = ringbuf.NewReader(p.Wakeups); err != nil {
		return fmt.Errorf("mapping the wake-up buffer: %w", err)
	}
	return nil
}

func (p *program) describeSites(s *servers, costs uprobe.Costs, sites *ebpf.MapSpec) {
	for _, h := range s.hooks {
		if h.begins() {
			p.begins = append(p.begins, h.Hook)
		} else {
			p.others = append(p.others, h.Hook)
		}
		work := hitWork
		if bpf.RequestsRole(h.site.Role) == bpf.RequestsRoleROLE_RECOVERY {
			work = panicWork
		}
		// Hit costs are measured in a hot loop. A request finds the caches cold, which adds about
		// the cost of one emulated hit to either kind of trap.
		work += costs.Emulated
		for _, at := range h.Sites(costs) {
			h.site.Condition, h.site.Outcomes, h.site.Cost = bpf.RequestsCondition(at.Condition), at.Outcomes, uint32(at.Cost+work)
			if at.GInRegister {
				h.site.G_inRegister = 1
			}
			if h.site.ConnWriter.Steps > 0 {
				frame, _ := s.image.SPDelta(s.image.FuncAt(at.Addr), at.Addr)
				h.site.ConnSlot = uint32(frame) + 8 // past the return address, or the caller's on arm64
			}
			sites.Contents = append(sites.Contents, ebpf.MapKV{Key: uint64(s.image.Loaded(at.Addr)), Value: h.site})
		}
	}
}

func (p *program) close() {
	for _, r := range []*ringbuf.Reader{p.events, p.wakeups} {
		if r != nil {
			_ = r.Close()
		}
	}
	_ = p.Close()
}

// get and set only copy a word of memory that is shared with the kernel.
func get(v *ebpf.Variable) (n int64) {
	_ = v.Get(&n)
	return n
}

func set(v *ebpf.Variable, n int64) { _ = v.Set(n) }
