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

// The counters that keep running while no probe is in place. A server reads each request and writes
// each reply, so the kernel's I/O counts rise in step with its requests, at no cost to it.
const (
	elapsed = iota // nanoseconds
	bytesRead
	readCalls
	writeCalls
	numCounters
)

// ioFields are the counters' lines in /proc/PID/io.
var ioFields = map[string]int{"rchar": bytesRead, "syscr": readCalls, "syscw": writeCalls}

// activity holds either the value of each counter, or how much each rose over some time.
type activity [numCounters]float64

// plus returns a + times*b.
func (a activity) plus(times float64, b activity) activity {
	for i := range a {
		a[i] += times * b[i]
	}
	return a
}

// counterReading is the counters' values at a time of CLOCK_MONOTONIC.
type counterReading struct {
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

// read returns the counters and the time. It tries again if it was descheduled in between, since
// that delay can be as long as a whole window.
func (m *activityMeter) read() counterReading {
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
		return counterReading{after, m.last}
	}
}

func (m *activityMeter) close() { _ = m.file.Close() }
