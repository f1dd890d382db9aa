package symbols

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/probe/probe/internal/process"
)

const (
	maxPerfMapSize  = 128 << 20
	maxJITFunctions = 1 << 20
	maxJITName      = 512
	perfMapInterval = 100 * time.Millisecond
	perfMapTailSize = 256
)

// perfMap follows the file in which a JIT names its code, a line for each piece:
// start and size in hex, and a name (tools/perf/Documentation/jit-interface.txt).
type perfMap struct {
	image *process.Image
	path  string
	owner uint32

	mu      sync.Mutex
	checked time.Time
	file    os.FileInfo // nil until one is found
	offset  int64       // of the first line that was not read
	tail    []byte      // the bytes just before offset, by which a rewrite is noticed
	code    jitCode
	problem string
}

// locate finds the file's path and rightful owner, which takes a live process.
func (p *perfMap) locate(image *process.Image) {
	ns, err := image.Process.Namespace()
	if err != nil {
		return
	}
	p.image, p.path = image, fmt.Sprintf("/tmp/perf-%d.map", ns.PID)
	// The directory keeps the effective user even of a process that is not dumpable.
	if info, err := os.Stat("/proc/" + strconv.Itoa(image.Process.PID)); err == nil {
		p.owner = info.Sys().(*syscall.Stat_t).Uid
	}
}

// PerfMap returns the path of the file in which the process can name its JIT's code,
// and whether that exists. problem says why all or part of it is not used, if so.
func (t *Table) PerfMap() (path string, found bool, problem string) {
	p := &t.jit
	p.mu.Lock()
	defer p.mu.Unlock()
	p.update()
	return p.path, p.file != nil, p.problem
}

func (p *perfMap) nameAt(pc process.Addr) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.checked) >= perfMapInterval {
		p.update()
	}
	return p.code.nameAt(pc)
}

func (p *perfMap) update() {
	if p.image == nil {
		return
	}
	defer func() { p.checked = time.Now() }()
	f, err := p.image.OpenFile(p.path)
	if err != nil {
		return
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return
	}
	// Anyone can create a file in /tmp, and the target can link to any of root's.
	st := info.Sys().(*syscall.Stat_t)
	if st.Uid != p.owner && st.Uid != 0 {
		p.problem = fmt.Sprintf("%s belongs to uid %d, not to the process's user or root; remove it, and have the process write its own", p.path, st.Uid)
		return
	}
	if st.Nlink > 1 {
		p.problem = fmt.Sprintf("%s has other hard links; remove it, and have the process write its own", p.path)
		return
	}
	if p.file == nil || !os.SameFile(p.file, info) || !p.hasOnlyGrown(f) {
		p.offset, p.tail, p.code = 0, nil, jitCode{}
	}
	p.file, p.problem = info, ""
	if end := min(info.Size(), maxPerfMapSize); end > p.offset && p.code.count < maxJITFunctions {
		p.offset += p.code.read(io.NewSectionReader(f, p.offset, end-p.offset))
		p.tail = make([]byte, min(p.offset, perfMapTailSize))
		_, _ = f.ReadAt(p.tail, p.offset-int64(len(p.tail))) // a failure shows in hasOnlyGrown
	}
	if info.Size() > maxPerfMapSize || p.code.count == maxJITFunctions {
		p.problem = fmt.Sprintf("only the first %d MiB or %d lines of %s are read, so newer code may be misnamed; have the process write it anew",
			maxPerfMapSize>>20, maxJITFunctions, p.path)
	}
}

// hasOnlyGrown reports whether what was read is still there. The JVM rewrites the file.
func (p *perfMap) hasOnlyGrown(f *os.File) bool {
	now := make([]byte, len(p.tail))
	_, err := f.ReadAt(now, p.offset-int64(len(now)))
	return err == nil && bytes.Equal(now, p.tail)
}

// read adds the whole lines of r, and returns their size. The JIT may be in the
// middle of writing the last.
func (c *jitCode) read(r io.Reader) (used int64) {
	lines := bufio.NewReaderSize(r, 64<<10)
	var added []jitFunction
	for c.count < maxJITFunctions {
		line, err := lines.ReadSlice('\n')
		size := len(line)
		f, ok := parseJITFunction(line)
		for err == bufio.ErrBufferFull { //nolint:errorlint // never wrapped
			line, err = lines.ReadSlice('\n')
			size += len(line)
		}
		if err != nil {
			break
		}
		used += int64(size)
		c.count++
		if ok {
			added = append(added, f)
		}
	}
	c.add(added)
	return used
}

func parseJITFunction(line []byte) (f jitFunction, ok bool) {
	var numbers [2]uint64
	for i := range numbers {
		var text []byte
		text, line, _ = bytes.Cut(bytes.TrimLeft(line, " "), []byte(" "))
		var err error
		if numbers[i], err = strconv.ParseUint(string(bytes.TrimPrefix(text, []byte("0x"))), 16, 64); err != nil {
			return f, false
		}
	}
	line = bytes.TrimSpace(line)
	f.start, f.end = process.Addr(numbers[0]), process.Addr(numbers[0]+numbers[1])
	f.name = strings.ToValidUTF8(string(line[:min(len(line), maxJITName)]), "?")
	return f, f.start < f.end && f.name != ""
}
