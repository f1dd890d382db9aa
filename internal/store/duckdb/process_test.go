package duckdb

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/probe/probe/internal/fixture"
	"github.com/probe/probe/internal/store"
)

const flushSamples = 300

// TestMain lets the test binary act as a writer, which prints a line for each
// flush that it has committed.
func TestMain(m *testing.M) {
	path := os.Getenv("STORE_TEST_WRITER")
	if path == "" {
		os.Exit(m.Run())
	}
	s := New(Options{Path: path})
	fmt.Println("started")
	for range must(strconv.Atoi(os.Args[1])) {
		if err := flush(s); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		fmt.Println("committed")
	}
}

func writer(t *testing.T, s *Store, flushes int) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), must(os.Executable()), strconv.Itoa(flushes))
	cmd.Env, cmd.Stderr = append(os.Environ(), "STORE_TEST_WRITER="+s.opts.Path), os.Stderr
	return cmd
}

// flush stores a measurement with new stacks.
func flush(s *Store) error {
	return s.write(context.Background(), func(tx *Tx) error {
		if err := tx.PutService("shop", randomIndex("b", 1, 1).Build, noon); err != nil {
			return err
		}
		id, err := tx.BeginMeasurement(store.Measurement{Service: "shop", BuildID: "b", From: noon})
		if err != nil {
			return err
		}
		tx.addProfile(id, randomProfile(uint64(id), flushSamples))
		return tx.err()
	})
}

// wholeFlushes counts the flushes in s, and fails if one is there in part.
func wholeFlushes(s *Store) (n int, err error) {
	err = s.use(context.Background(), reading, func(tx *Tx) error {
		n = len(must(tx.Measurements(store.Scope{})))
		if samples := len(must(tx.Profile(store.Scope{})).Samples); samples != n*flushSamples {
			return fmt.Errorf("%d samples in %d flushes", samples, n)
		}
		return nil
	})
	if errors.Is(err, store.ErrEmpty) {
		return 0, nil
	}
	return n, err
}

func TestProcessesAndGoroutinesShareAStore(t *testing.T) {
	t.Parallel()
	s := absentStore(t)
	var writers, readers errgroup.Group
	for range 3 {
		writers.Go(writer(t, s, 4).Run)
		writers.Go(func() error { return flush(s) })
	}
	// These overlap without a pause, and must not keep the writers out.
	ctx, stop := context.WithCancel(t.Context())
	for range 3 {
		readers.Go(func() (err error) {
			for ctx.Err() == nil && err == nil {
				_, err = wholeFlushes(s)
			}
			return err
		})
	}
	err := writers.Wait()
	stop()
	check(t, errors.Join(err, readers.Wait()))
	same(t, "flushes", must(wholeFlushes(s)), 15)
}

func TestWaitingForTheLockEnds(t *testing.T) {
	t.Parallel()
	s := absentStore(t)
	impatient := New(s.opts)
	impatient.lockTimeout = 20 * time.Millisecond
	write(t, s, func(*Tx) {
		if err := impatient.use(t.Context(), reading, nil); !errors.Is(err, store.ErrBusy) {
			t.Errorf("after the timeout: %v", err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		defer cancel()
		if err := s.write(ctx, nil); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("cancelled: %v", err)
		}
	})
	read(t, s, func(*Tx) { read(t, impatient, func(*Tx) {}) })
}

func TestKilledWriterLosesNoCommittedFlush(t *testing.T) {
	t.Parallel()
	s := absentStore(t)
	rng := rand.New(rand.NewPCG(5, 5))
	stored := 0
	for round := range 10 {
		cmd := writer(t, s, 100)
		lines := bufio.NewScanner(must(cmd.StdoutPipe()))
		check(t, cmd.Start())
		lines.Scan()
		committed := 0
		// The first rounds die while the store is being created.
		if round >= 3 && lines.Scan() {
			committed++
		}
		time.Sleep(time.Duration(rng.IntN(120)) * time.Millisecond)
		check(t, cmd.Process.Kill())
		for lines.Scan() {
			committed++
		}
		if err := cmd.Wait(); cmd.ProcessState.Exited() {
			t.Fatalf("the writer ended by itself: %v", err)
		}
		// One more may have been committed and not yet announced.
		n := must(wholeFlushes(s))
		if extra := n - stored - committed; extra != 0 && extra != 1 {
			t.Fatalf("round %d: %d flushes, after %d and %d more", round, n, stored, committed)
		}
		stored = n
	}
}

func TestFullDiskLosesNothing(t *testing.T) {
	t.Parallel()
	fixture.NeedRoot(t)
	if os.Getenv("STORE_TEST_PRIVATE_MOUNTS") == "" {
		cmd := exec.CommandContext(t.Context(), must(os.Executable()), "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), "STORE_TEST_PRIVATE_MOUNTS=1")
		cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
		if out, err := cmd.CombinedOutput(); errors.Is(err, syscall.EPERM) {
			fixture.Unavailable(t, "needs a mount namespace")
		} else if err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}
	dir := t.TempDir()
	check(t, syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=16k"))
	defer func() { check(t, syscall.Unmount(dir, syscall.MNT_DETACH)) }()

	// The disk fills at creation, then in commits and in checkpoints.
	s := New(Options{Path: filepath.Join(dir, "probe.duckdb")})
	stored := 0
	for _, size := range []string{"16k", "400k", "1200k", "2500k"} {
		check(t, syscall.Mount("tmpfs", dir, "tmpfs", syscall.MS_REMOUNT, "size="+size))
		err := flush(s)
		for ; err == nil && stored < 200; err = flush(s) {
			stored++
		}
		if !errors.Is(err, store.ErrDiskFull) {
			t.Fatalf("%s: got %v", size, err)
		}
		same(t, "flushes in "+size, must(wholeFlushes(s)), stored)
	}
	check(t, syscall.Mount("tmpfs", dir, "tmpfs", syscall.MS_REMOUNT, "size=64m"))
	check(t, flush(s))
	same(t, "flushes with room again", must(wholeFlushes(s)), stored+1)
}
