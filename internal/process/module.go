package process

import (
	"cmp"
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/probe/probe/internal/dwarf"
)

// Module is a stretch of code in a process: the executable, a library, the vDSO
// or what a JIT wrote. The same *Module is returned for as long as it is mapped.
// It can be used after it is unmapped too, until its Image is closed.
type Module struct {
	*dwarf.Binary // nil for code without a readable file
	Mapping
	Path       string // the Mapping's, as the process itself would give it
	Executable bool   // it is the program itself

	bias
	open sync.Once
}

// bias is a run-time address minus its link-time address.
type bias uint64

// Loaded returns where a link-time address is in the process.
func (b bias) Loaded(a dwarf.Addr) Addr { return Addr(a) + Addr(b) }

// Linked returns the link-time address of an address in the process.
func (b bias) Linked(a Addr) dwarf.Addr { return dwarf.Addr(a - Addr(b)) }

const (
	// Reading the mappings can hold up the target's own mmap calls, so it is limited.
	// They are read again after missInterval for an address that is in none of them,
	// and after hitInterval for any other. A slow read also causes a pause of
	// backoffFactor times its duration.
	missInterval  = 10 * time.Millisecond
	hitInterval   = 250 * time.Millisecond
	backoffFactor = 50
	maxBackoff    = 2 * time.Second

	maxUnloaded = 256
)

// moduleList is the code of a process as last read, apart from the executable.
type moduleList struct {
	mu       sync.Mutex
	mapped   []*Module // in address order; replaced, and never changed
	unloaded []*Module // oldest first
	readAt   time.Time
	backoff  time.Duration
	frozen   bool // the process has ended, or the Image is closed
}

// ModuleAt returns the module that holds pc, or nil if no code is mapped there.
// Once the process has ended it answers as it last did.
func (im *Image) ModuleAt(pc Addr) *Module {
	if im.executable.Contains(pc) {
		return im.executable
	}
	l := &im.modules
	l.mu.Lock()
	m, interval := moduleIn(l.mapped, pc), hitInterval
	if m == nil {
		interval = missInterval
	}
	if time.Since(l.readAt) >= max(interval, l.backoff) {
		im.readModules()
		m = moduleIn(l.mapped, pc)
	}
	l.mu.Unlock()
	return im.opened(m)
}

// LastModuleAt is ModuleAt for an address that was recorded a while ago. If
// nothing is there now, it returns the library that was last unloaded from there.
func (im *Image) LastModuleAt(pc Addr) *Module {
	m := im.ModuleAt(pc)
	if m != nil {
		return m
	}
	im.modules.mu.Lock()
	for _, old := range im.modules.unloaded {
		if old.Contains(pc) {
			m = old
		}
	}
	im.modules.mu.Unlock()
	return im.opened(m)
}

// Modules opens and returns all that is mapped now: the executable, and then the
// rest in address order.
func (im *Image) Modules() []*Module {
	im.modules.mu.Lock()
	im.readModules()
	all := append([]*Module{im.executable}, im.modules.mapped...)
	im.modules.mu.Unlock()
	for _, m := range all[1:] {
		im.opened(m)
	}
	return all
}

func moduleIn(modules []*Module, pc Addr) *Module {
	i := sort.Search(len(modules), func(i int) bool { return modules[i].End > pc })
	if i == len(modules) || pc < modules[i].Start {
		return nil
	}
	return modules[i]
}

func (im *Image) opened(m *Module) *Module {
	if m != nil {
		m.open.Do(func() { m.Binary, m.bias = im.libraries.load(m.Mapping) })
	}
	return m
}

// readModules brings the list up to date. The caller holds its lock.
func (im *Image) readModules() {
	l := &im.modules
	if l.frozen {
		return
	}
	start := time.Now()
	mappings, err := im.Process.Mappings()
	l.readAt, l.backoff = time.Now(), min(backoffFactor*time.Since(start), maxBackoff)
	// What was read may be cut short by an exit, or be of another program.
	l.frozen = !im.Process.hasSameAddressSpace()
	if l.frozen || err != nil {
		return
	}
	var mapped []*Module
	for _, mapping := range joinAdjacent(mappings) {
		if im.executable.Contains(mapping.Start) {
			continue
		}
		m := moduleIn(l.mapped, mapping.Start)
		if m == nil || !m.same(mapping) {
			m = &Module{Mapping: mapping, Path: im.libraries.root.ownPath(mapping.Path)}
		}
		mapped = append(mapped, m)
	}
	// The kernel writes the list a page at a time, while the process changes it.
	slices.SortStableFunc(mapped, func(x, y *Module) int { return cmp.Compare(x.Start, y.Start) })
	for _, old := range l.mapped {
		if old.inode != 0 && moduleIn(mapped, old.Start) != old {
			l.unloaded = append(l.unloaded, old)
		}
	}
	l.mapped = mapped
	l.unloaded = slices.Delete(l.unloaded, 0, max(0, len(l.unloaded)-maxUnloaded))
}

// joinAdjacent undoes the splitting of a file's mapping by mprotect or madvise.
func joinAdjacent(mappings []Mapping) []Mapping {
	var joined []Mapping
	for _, m := range mappings {
		if n := len(joined); n > 0 && m.inode != 0 {
			last := &joined[n-1]
			if last.fileID == m.fileID && last.End == m.Start && last.Offset+dwarf.Offset(last.End-last.Start) == m.Offset {
				last.End = m.End
				continue
			}
		}
		joined = append(joined, m)
	}
	return joined
}
