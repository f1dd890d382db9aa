package uprobe

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/probe/probe/internal/disasm"
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/fixture"
)

// unsafeText matches what objdump prints for instructions that must get no probe.
var unsafeText = regexp.MustCompile(`^($|\(bad\)|\.|lock|int3|ud2|udf|brk|rep\w* [a-qs-z]|notrack|cs |data16|syscall|svc|v[a-z]|msr|mrs|ld\w?x[rp]|st\w?x[rp]|reta|pac|aut|bti)`)

// details matches what differs between refusals of one kind.
var details = regexp.MustCompile(`0x\w+|trace .*`)

// disassembly returns what an objdump prints for the instruction at each address.
func disassembly(t *testing.T, objdump, path string) map[dwarf.Addr]string {
	listing := string(must(exec.Command(fixture.Tool(t, objdump), "-d", "--no-show-raw-insn", path).Output()))
	text := make(map[dwarf.Addr]string, strings.Count(listing, "\n"))
	for line := range strings.Lines(listing) {
		address, instruction, _ := strings.Cut(strings.TrimSpace(line), ":\t")
		if addr, err := strconv.ParseUint(address, 16, 64); err == nil {
			text[dwarf.Addr(addr)] = instruction
		}
	}
	return text
}

// checkSites plans every function of a file, with its callees and as a caller, and
// has objdump confirm each site and that no return is missed.
func checkSites(t *testing.T, objdump, path string, leastSites, percentRefused int) {
	text, judged := disassembly(t, objdump, path), map[string]bool{}
	bin := must(dwarf.Open(path))
	defer bin.Close()
	funcs, sites, eligible, refused := bin.Funcs(), 0, 0, map[string]int{}
	for i := range funcs {
		fn := &funcs[i]
		refuse := refusal
		if fn.Flags&dwarf.FuncNative != 0 {
			refuse = nativeRefusal // without reading the symbol table for each
		}
		if refuse(bin, fn) != nil || fn.Flags&dwarf.FuncWrapper != 0 {
			continue
		}
		eligible++
		p, err := placeSites(bin, fn, needs{callees: true})
		if err != nil {
			if !strings.Contains(err.Error(), "not entered by a call") {
				refused[""]++
			}
			refused[details.ReplaceAllString(err.Error(), "")]++
			continue
		}
		var addrs []dwarf.Addr
		for at := range p.sites {
			addrs = append(addrs, p.insts[at].Addr)
		}
		if at := slices.IndexFunc(p.insts, func(in disasm.Inst) bool { return in.Calls() }); at >= 0 && p.native() {
			if caller, err := planCaller(bin, p.insts[at].End()); err == nil {
				for _, at := range caller.sites() {
					addrs = append(addrs, caller.insts[at].Addr)
				}
			}
		}
		for _, addr := range addrs {
			sites++
			// Matching is slow, and looks at no more than the start.
			start := text[addr][:min(len(text[addr]), len("notrack "))]
			if _, ok := judged[start]; !ok {
				judged[start] = unsafeText.MatchString(start)
			}
			if judged[start] {
				t.Errorf("%s has a site at %#x, where objdump sees %q", fn.Name, addr, text[addr])
			}
		}
		for at, in := range p.insts {
			if isRet := strings.HasPrefix(strings.TrimPrefix(text[in.Addr], "repz "), "ret"); isRet != (in.Op == disasm.Ret) && in.Op != disasm.Data {
				t.Errorf("%s has %v at %#x, where objdump sees %q", fn.Name, in.Op, in.Addr, text[in.Addr])
			} else if isRet && bin.Arch == "arm64" && p.sites[at][taken]&exit == 0 {
				t.Errorf("%s has no exit at %#x", fn.Name, in.Addr)
			}
		}
	}
	if t.Logf("%d sites in %d functions; refused: %v", sites, eligible, refused); sites < leastSites || refused[""] > eligible*percentRefused/100 {
		t.Error("too few sites, or too many functions refused")
	}
}

func TestNativeAndARMSitesAgreeWithObjdump(t *testing.T) {
	t.Parallel()
	libc := func(t *testing.T, compiler string) string {
		return strings.TrimSpace(string(must(exec.Command(fixture.Tool(t, compiler), "-print-file-name=libc.so.6").Output())))
	}
	const cross = "aarch64-linux-gnu-"
	for name, check := range map[string]func(t *testing.T){
		"redis":      func(t *testing.T) { checkSites(t, "objdump", fixture.Packaged(t, "redis-server"), 20_000, 1) },
		"libc":       func(t *testing.T) { checkSites(t, "objdump", libc(t, "gcc"), 10_000, 5) },
		"arm64 libc": func(t *testing.T) { checkSites(t, cross+"objdump", libc(t, cross+"gcc"), 10_000, 5) },
		"arm64 Go": func(t *testing.T) {
			checkSites(t, cross+"objdump", buildTimed(t, fixture.Mode{Name: "arm64", Env: []string{"GOARCH=arm64"}}), 10_000, 1)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			check(t)
		})
	}
}

func TestDangerousNativeFunctionsAreRefused(t *testing.T) {
	t.Parallel()
	x := launch(t, buildNative(t, "timedc"))
	for name, reason := range map[string]string{
		"keeps_data": "data in its code", "runs_on": "runs on", "undecodable": "does not decode", "_start": "not entered by a call",
		"timedc!dispatched": "IFUNC", "libc.so!strlen": "IFUNC", "libc.so!longjmp": "switches stacks", "libc.so!vfork": "returns twice",
		"ld-linux!__tls_get_addr": "dynamic loader",
	} {
		if _, err := x.try(Options{}, x.functions("plain", name)...); err == nil || !strings.Contains(err.Error(), reason) || x.breakpoints(x.functions("plain")...) > 0 {
			t.Errorf("%s: %v", name, err)
		}
	}
	for _, fn := range x.image.Lookup("has_cold_part") {
		if err := Timeable(x.image.Binary, fn); err != nil {
			t.Errorf("the piece at %#x: %v", fn.Entry, err)
		}
	}
}

// Redis counts and times its commands itself, and reaches each through a pointer.
func TestRedisCommandsMatchItsOwnStatistics(t *testing.T) {
	fixture.NeedKernel(t)
	exe, dir := fixture.Packaged(t, "redis-server"), t.TempDir()
	socket := filepath.Join(dir, "socket")
	command := func(path string, args ...string) *exec.Cmd {
		cmd := exec.Command(path, args...)
		libraries, _ := filepath.Glob(filepath.Join(filepath.Dir(exe), "..", "lib", "*-linux-gnu"))
		cmd.Dir, cmd.Env = dir, []string{"LD_LIBRARY_PATH=" + strings.Join(libraries, ":")}
		return cmd
	}
	cli := func(args ...string) string {
		out, _ := command(fixture.Packaged(t, "redis-cli"), append([]string{"-s", socket}, args...)...).Output()
		return string(out)
	}
	server := command(exe, "--port", "0", "--unixsocket", socket, "--save", "")
	fixture.Background(t, server)
	fixture.Eventually(t, "redis answers", func() bool { return cli("ping") == "PONG\n" })

	x, names := open(t, server.Process.Pid), []string{"set", "get", "incr", "lpush"}
	s := x.probe(t, Options{Callees: true, Budget: unlimited}, "setCommand", "getCommand", "incrCommand", "lpushCommand", "processCommand")
	load := func() {
		must(command(fixture.Packaged(t, "redis-benchmark"), "-s", socket, "-q", "-n", "500", "-t", strings.Join(names, ",")).Output())
	}
	fixture.Eventually(t, "every command is timed", func() bool {
		load()
		return !slices.ContainsFunc(must(s.Progress()), func(r Result) bool { return r.Latency.Total() < 500 })
	})
	statistics, results := cli("info", "commandstats"), finish(s)
	for i, name := range names {
		var calls, micros int64
		_, line, _ := strings.Cut(statistics, "cmdstat_"+name+":")
		must(fmt.Sscanf(line, "calls=%d,usec=%d", &calls, &micros))
		r := results[i]
		checkCounts(t, r, counts{Calls: calls, Timed: calls - r.Untimed})
		t.Logf("%s: %d calls, %d untimed, %d µs against its own %d", name, calls, r.Untimed, r.Time.Total()/1000, micros)
		if r.Time.Total()/1000 > micros+calls || !slices.Contains(callerNames(r.Outliers[0]), "processCommand") {
			t.Errorf("%s took longer than its caller measured, or was called from %q", name, callerNames(r.Outliers[0]))
		}
	}
	calleeOf(t, results[1], "getGenericCommand")
	calleeOf(t, results[4], "call")
}
