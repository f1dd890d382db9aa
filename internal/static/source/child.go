package source

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime/debug"
	"strings"
	"syscall"
	"time"
	"unicode"
)

// childFlag is the child's only argument. A program that does not call
// ServeChild refuses it as an unknown flag.
const childFlag = "--analyse-source-as-child"

// The limits of the child.
const (
	childTime      = 2 * time.Minute
	childMemory    = 2 << 30 // bytes, for it and for the go command that it starts
	childNiceness  = 10
	childGCPercent = 200 // at 100, collecting is a quarter of the work
	maxReply       = 128 << 20
	maxMessage     = 300 // bytes of the child's messages that reach the user
)

// ServeChild returns at once, unless this process was started to analyse
// source, in which case it does that and exits. A program that uses this
// package calls it first in main, and a test first in TestMain.
func ServeChild() {
	if len(os.Args) != 2 || os.Args[1] != childFlag {
		return
	}
	if err := serveChild(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func serveChild() error {
	if syscall.Getpgrp() != os.Getpid() {
		return errors.New(childFlag + " is for probe's own use")
	}
	if err := limitResources(); err != nil {
		return err
	}
	var req request
	if err := json.NewDecoder(os.Stdin).Decode(&req); err != nil {
		return err
	}
	// The parent holds stdin open for as long as it lives. A parent-death signal
	// would end only this process, and leave the go command running.
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		_ = syscall.Kill(0, syscall.SIGKILL)
	}()
	out := json.NewEncoder(os.Stdout)
	return analyseSource(req, func(r reply) error { return out.Encode(r) })
}

// limitResources keeps this process, and those it starts, from crowding out the service.
func limitResources() error {
	// Niceness belongs to a thread; naming the group reaches all of them. It
	// fails only if this process is nicer already.
	_ = syscall.Setpriority(syscall.PRIO_PGRP, 0, childNiceness)
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0)

	// RLIMIT_AS would count the address space that the Go runtime only reserves.
	// The cap comes on top of what is mapped now, which the race detector inflates.
	statm, err := os.ReadFile("/proc/self/statm")
	if err != nil {
		return err
	}
	var skip, dataPages uint64
	if _, err := fmt.Sscan(string(statm), &skip, &skip, &skip, &skip, &skip, &dataPages); err != nil {
		return fmt.Errorf("reading /proc/self/statm: %w", err)
	}
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_DATA, &limit); err != nil {
		return err
	}
	size := min(limit.Cur, dataPages*uint64(os.Getpagesize())+childMemory)
	debug.SetMemoryLimit(childMemory * 3 / 4)
	debug.SetGCPercent(childGCPercent)
	return errors.Join(
		syscall.Setrlimit(syscall.RLIMIT_DATA, &syscall.Rlimit{Cur: size, Max: size}),
		syscall.Setrlimit(syscall.RLIMIT_CORE, &syscall.Rlimit{}),
	)
}

// runChild analyses source in another process, as user. If that fails, it returns
// the cause together with what the stages before had found, if any.
func runChild(ctx context.Context, req request, env []string, user *syscall.Credential) (*reply, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, childTime, fmt.Errorf("it took more than %v", childTime))
	defer cancel()

	// The kernel follows this link without searching the executable's directory,
	// which may be closed to the user.
	cmd := exec.CommandContext(ctx, "/proc/self/exe", childFlag)
	cmd.Args[0] = "probe"
	cmd.Dir, cmd.Env = "/", env
	// In a session of its own, the child has no terminal to read or to write to.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Credential: user}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = time.Second
	stderr := &prefixBuffer{}
	cmd.Stderr = stderr
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("the user must be able to run probe's executable: %w", err)
	}
	sendErr := json.NewEncoder(stdin).Encode(req)
	found, readErr := readReplies(stdout, maxReply)
	// Until Wait reaps the child, no other group can have its number.
	_ = cmd.Cancel()
	exit := cmd.Wait()

	switch {
	case readErr == nil:
		return found, nil
	case ctx.Err() != nil:
		return found, context.Cause(ctx)
	case bytes.Contains(stderr.kept, []byte("out of memory")), bytes.Contains(stderr.kept, []byte("cannot allocate memory")):
		return found, fmt.Errorf("it needs more than %d GiB of memory", childMemory>>30)
	case len(stderr.kept) > 0:
		return found, errors.New(printable(string(stderr.kept)))
	case errors.Is(readErr, io.EOF):
		return found, fmt.Errorf("the analysis ended without a result: %w", errors.Join(exit, sendErr))
	}
	return found, readErr
}

// readReplies combines the child's replies, up to the last one or to an error.
func readReplies(r io.Reader, limit int64) (sum *reply, err error) {
	limited := &io.LimitedReader{R: r, N: limit}
	for decoder := json.NewDecoder(limited); sum == nil || !sum.Last; {
		next := &reply{}
		if err := decoder.Decode(next); err != nil {
			if limited.N == 0 {
				return sum, fmt.Errorf("the result is larger than %d MiB", limit>>20)
			}
			return sum, err
		}
		if err := next.Listing.validate(); err != nil {
			return sum, err
		}
		if sum == nil {
			sum = next
		} else {
			sum.update(next)
		}
	}
	return sum, nil
}

// prefixBuffer keeps the first maxMessage bytes written to it.
type prefixBuffer struct{ kept []byte }

func (h *prefixBuffer) Write(p []byte) (int, error) {
	h.kept = append(h.kept, p[:min(len(p), maxMessage-len(h.kept))]...)
	return len(p), nil
}

// printable makes one short, harmless line of text that the target may have chosen.
func printable(s string) string {
	if len(s) > maxMessage {
		s = s[:maxMessage] + "..."
	}
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return '?'
		}
		return r
	}, strings.Join(strings.Fields(s), " "))
}
