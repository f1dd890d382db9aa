package symbols

import (
	"bytes"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/fixture"
)

const kallsyms = `0000000000000000 A fixed_percpu_data
ffffffff81000000 T _stext
ffffffff81000000 T startup
ffffffff810000f0 t __pfx_read_page.isra.0
ffffffff81000100 t read_page.isra.0
ffffffff81000200 T _etext
ffffffff81000300 D jiffies
ffffffffc0002000 t bpf_prog_6deef7357e7b4530_sample	[bpf]
ffffffffc0001000 t ext4_read	[ext4]
`

func TestKallsyms(t *testing.T) {
	k, hidden := readKallsyms(strings.NewReader(kallsyms)), readKallsyms(strings.NewReader(regexp.MustCompile(`ffffffff\w+`).ReplaceAllString(kallsyms, "0")))
	for pc, want := range map[uint64]string{
		8: "", 0xffffffff810000f8: "startup", 0xffffffff810001ff: "read_page", 0xffffffff81000200: "", 0xffffffff81000308: "",
		0xffffffffc0001010: "ext4_read", 0xffffffffc0002010: "[bpf]", 0xffffffffd0000000: "",
	} {
		if k.nameAt(pc) != want || hidden.nameAt(pc) != "" {
			t.Errorf("%#x is %q, or %q when hidden; want %q", pc, k.nameAt(pc), hidden.nameAt(pc), want)
		}
	}
}

func TestRunningKernel(t *testing.T) {
	list, err := os.ReadFile("/proc/kallsyms")
	if err != nil {
		fixture.Unavailable(t, err.Error())
	}
	pc, _ := strconv.ParseUint(string(list[max(0, bytes.Index(list, []byte(" T vfs_read\n"))-16):][:16]), 16, 64)
	want := callgraph.Frame{Function: "vfs_read", Module: callgraph.KernelModule}
	if pc == 0 {
		want.Function = "[kernel]"
	}
	if got := new(Table).Kernel(pc + 4); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func FuzzKallsyms(f *testing.F) {
	f.Add(kallsyms, uint64(0xffffffff81000100))
	f.Fuzz(func(t *testing.T, list string, pc uint64) {
		if name := readKallsyms(strings.NewReader(list)).nameAt(pc); name != "" && !strings.Contains(list, " ") {
			t.Errorf("%q came from nowhere", name)
		}
	})
}

func BenchmarkKallsyms(b *testing.B) {
	b.ReportAllocs()
	for b.Loop() {
		f, err := os.Open("/proc/kallsyms")
		if err != nil {
			b.Skip(err)
		}
		k := readKallsyms(f)
		b.ReportMetric(float64(16*len(k.sorted)+len(k.names)), "B-kept")
		f.Close()
	}
}
