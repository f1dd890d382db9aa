package endpoint

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/process"
)

// The counters that go on while no probe is in place. A server reads each request and
// writes each reply, so the kernel's counts of its input and output rise in step with
// its requests, and cost it nothing.
const (
	elapsed = iota // nanoseconds
	bytesRead
	readCalls
	writeCalls
	numCounters
)

// ioFields are the counters' lines in /proc/PID/io.
var ioFields = map[string]int{"rchar": bytesRead, "syscr": readCalls, "syscw": writeCalls}

// activity is a value of each counter, or how much each rose.
type activity [numCounters]float64

// plus returns a + times*b.
func (a activity) plus(times float64, b activity) activity {
	for i := range a {
		a[i] += times * b[i]
	}
	return a
}

// moment is the counters at a time of CLOCK_MONOTONIC.
type moment struct {
	at       int64
	counters activity
}

// activityMeter reads a process's counters. Where the kernel keeps none, and once the
// process has ended, only the time moves.
type activityMeter struct {
	file   *os.File
	origin int64 // keeps the time within what a float64 holds exactly
	last   activity
	buffer [256]byte
}

func newActivityMeter(p *process.Process) *activityMeter {
	m := &activityMeter{origin: bpf.Now()}
	if file, err := os.Open(fmt.Sprintf("/proc/%d/io", p.PID)); err == nil {
		m.file = file
	}
	return m
}

// read tries again if it was interrupted, since a window may be as short as the
// interruption, and the counters must belong to the time.
func (m *activityMeter) read() moment {
	const prompt, tries = 200 * time.Microsecond, 3
	for try := 1; ; try++ {
		before := bpf.Now()
		n, _ := m.file.ReadAt(m.buffer[:], 0) // nothing is read if it fails
		after := bpf.Now()
		if after-before > int64(prompt) && try < tries {
			continue
		}
		for line := range bytes.Lines(m.buffer[:n]) {
			name, text, _ := bytes.Cut(bytes.TrimSpace(line), []byte(": "))
			if counter, wanted := ioFields[string(name)]; wanted {
				if value, err := strconv.ParseFloat(string(text), 64); err == nil {
					m.last[counter] = value
				}
			}
		}
		m.last[elapsed] = float64(after - m.origin)
		return moment{after, m.last}
	}
}

func (m *activityMeter) close() { _ = m.file.Close() }
