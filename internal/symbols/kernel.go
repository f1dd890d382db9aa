package symbols

import (
	"bufio"
	"bytes"
	"cmp"
	"io"
	"os"
	"slices"
	"sort"
	"strconv"
	"sync"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/dwarf"
)

const (
	maxKallsymsSize = 128 << 20
	// maxKernelFunction bounds a function, since the list gives no sizes.
	maxKernelFunction = 128 << 10
)

// Kernel returns the frame at an address in the kernel, which is a plain
// "[kernel]" if its symbols are hidden. The address is left out, so that a stored
// profile does not give away where the kernel was loaded.
func (t *Table) Kernel(pc uint64) callgraph.Frame {
	return callgraph.Frame{Function: cmp.Or(runningKernel().nameAt(pc), callgraph.KernelModule), Module: callgraph.KernelModule}
}

// runningKernel is shared by all targets: most of its cost is the kernel's own,
// in writing the list.
var runningKernel = sync.OnceValue(func() *kernelSymbols {
	f, err := os.Open("/proc/kallsyms")
	if err != nil {
		return &kernelSymbols{}
	}
	defer f.Close()
	return readKallsyms(io.LimitReader(f, maxKallsymsSize))
})

type kernelSymbols struct {
	sorted []kernelSymbol
	names  []byte
}

// kernelSymbol has no name if it only ends the function before it.
type kernelSymbol struct {
	addr       uint64
	name, size uint32 // in names
}

// readKallsyms reads lines such as "ffffffffc0a01000 t name\t[module]".
func readKallsyms(r io.Reader) *kernelSymbols {
	k := &kernelSymbols{}
	lines := bufio.NewScanner(r)
	lines.Buffer(make([]byte, 64<<10), 0)
	inCode := false
	for lines.Scan() {
		number, rest, _ := bytes.Cut(lines.Bytes(), []byte(" "))
		addr, err := strconv.ParseUint(string(number), 16, 64)
		if err != nil || len(rest) < 3 {
			continue
		}
		name, module, _ := bytes.Cut(rest[2:], []byte("\t"))
		isCode := rest[0]|0x20 == 't' || rest[0]|0x20 == 'w'
		switch {
		case addr == 0 && isCode:
			return &kernelSymbols{} // kernel.kptr_restrict hides them all
		case bytes.HasPrefix(name, []byte("__pfx_")): // padding before a function
			continue
		case !isCode || string(name) == "_etext" || string(name) == "_einittext":
			if inCode {
				k.sorted = append(k.sorted, kernelSymbol{addr: addr})
			}
			inCode = false
			continue
		case string(module) == "[bpf]":
			name = module // programs come and go, and reuse each other's addresses
		}
		inCode = true
		k.sorted = append(k.sorted, kernelSymbol{addr, uint32(len(k.names)), uint32(len(name))})
		k.names = append(k.names, name...)
	}
	// nameAt uses the last of several at one address, so the most public goes last.
	slices.SortFunc(k.sorted, func(x, y kernelSymbol) int {
		if x.addr != y.addr {
			return cmp.Compare(x.addr, y.addr)
		}
		return cmp.Or(cmp.Compare(k.rank(x), k.rank(y)), cmp.Compare(y.name, x.name))
	})
	return k
}

// rank is higher for a name with fewer leading underscores.
func (k *kernelSymbols) rank(s kernelSymbol) int {
	if s.size == 0 {
		return -1 << 30
	}
	name := k.names[s.name:][:s.size]
	return len(bytes.TrimLeft(name, "_")) - len(name)
}

func (k *kernelSymbols) nameAt(pc uint64) string {
	i := sort.Search(len(k.sorted), func(i int) bool { return k.sorted[i].addr > pc }) - 1
	if i < 0 || pc-k.sorted[i].addr >= maxKernelFunction {
		return ""
	}
	return dwarf.NativeName(string(k.names[k.sorted[i].name:][:k.sorted[i].size]))
}
