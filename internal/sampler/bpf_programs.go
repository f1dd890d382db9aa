package sampler

import (
	"errors"
	"math/bits"
	"runtime"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/features"
	"golang.org/x/sys/unix"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/process"
)

// stacksPerPass is how many stacks the kernel copies at context switches between two wall passes, on
// average.
const stacksPerPass = 10

// configureSpec returns bpf/sampler.c, set up for a target. native turns on the scheduler hooks. The
// verifier removes the parts that these constants turn off.
func configureSpec(image *process.Image, opts Options, native bool) (*ebpf.CollectionSpec, error) {
	spec, err := bpf.LoadSampler()
	if err != nil {
		return nil, err
	}
	spec.Maps["samples"].MaxEntries = ringSize(opts.CPUHz, runtime.NumCPU())
	set := func(name string, value any) { err = errors.Join(err, spec.Variables[name].Set(value)) }
	if features.HaveProgramHelper(ebpf.RawTracepoint, asm.FnSnprintf) == nil {
		set("has_snprintf", uint32(1))
	}
	offsets, offsetsErr := bpf.TaskOffsets()
	if offsetsErr != nil {
		return nil, offsetsErr
	}
	set("tasks", offsets)
	if hasC(image) {
		set("has_c", uint32(1))
	}
	if l := opts.Layout; l != nil {
		set("g_go_pc", l.G.GoPC)
		set("g_parent_goid", l.G.ParentID)
		set("g_sched_lr", l.G.SchedLR)
		set("g_locked_m", l.G.LockedM)
	} else if image.Go != nil {
		set("go_without_layout", uint32(1))
	}
	if native {
		set("max_weight", uint64(opts.wallPeriod()))
		set("stack_gap", uint64(opts.wallPeriod()/stacksPerPass))
	} else {
		unused := spec.Maps["thread_table"]
		unused.Key, unused.Value, unused.ValueSize = nil, nil, 8
	}
	return spec, err
}

// hasC reports whether a program is not Go, or was linked with runtime/cgo.
func hasC(image *process.Image) bool { return image.Go == nil || len(image.Lookup("crosscall2")) > 0 }

// ringSize leaves room for an eighth of a second of typical samples, and for
// several of the largest.
func ringSize(hz, cpus int) uint32 {
	const typical, least, most = 16 << 10, 2 << 20, 16 << 20
	return 1 << bits.Len(uint(min(max(typical*hz*cpus/8, least), most)-1))
}

// runProgram is Program.Run as a raw system call; see alarm.
func runProgram(program *ebpf.Program, argument uint64) error {
	attr := testRunAttr{program: uint32(program.FD()), contextSize: 8, context: unsafe.Pointer(&argument)}
	if _, _, errno := unix.RawSyscall(unix.SYS_BPF, unix.BPF_PROG_TEST_RUN, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr)); errno != 0 {
		return errno
	}
	return nil
}

// testRunAttr is the "test" member of the kernel's union bpf_attr.
type testRunAttr struct {
	program     uint32
	_           [36]byte
	contextSize uint32
	_           uint32
	context     unsafe.Pointer
}
