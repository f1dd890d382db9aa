package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"
)

func init() {
	workloads["requests"] = func(n int) {
		together(4, func(int) {
			for i := 0; i < n; i++ {
				request(i, stores[i%2])
			}
		})
	}
	workloads["recurse"] = func(n int) {
		for i := 0; i < n; i++ {
			start := time.Now()
			walk(4)
			lap("main.walk", "", start)
		}
	}
	workloads["spread"] = func(n int) {
		for i := 0; i < n; i++ {
			start := time.Now()
			pause(time.Duration(1+i*37%40) * time.Millisecond)
			answer.Durations = append(answer.Durations, int64(time.Since(start)))
		}
	}
	workloads["shared"] = func(n int) {
		for i := 0; i < n; i++ {
			common(0)
		}
	}
	workloads["errors"] = func(n int) {
		for i := 0; i < n; i++ {
			if _, err := load(i); err != nil {
				count(fmt.Sprintf("%T", err))
				count("errors")
			}
		}
	}
	workloads["login"] = func(n int) {
		login(&account{Name: "ada", Age: n, Token: "t0ps3cret"}, "hunter2", []int{3, 1, 4})
	}
}

type store interface{ Get() }

type disk struct{ a, b int }

//go:noinline
func (disk) Get() { time.Sleep(4 * time.Millisecond) }

type cache struct{}

//go:noinline
func (*cache) Get() { time.Sleep(time.Millisecond) }

// tiered's Get is a wrapper that jumps to cache's.
type tiered struct {
	hits int
	*cache
}

var stores = []store{disk{}, &tiered{cache: &cache{}}}

//go:noinline
func common(d time.Duration) { time.Sleep(d) }

//go:noinline
func rare() { time.Sleep(60 * time.Millisecond) }

// request is slow one time in ten, because of rare.
//
//go:noinline
func request(i int, s store) {
	start := time.Now()
	s.Get()
	t := lap("main.request", [...]string{"main.disk.Get", "main.(*cache).Get"}[i%2], start)
	common(8 * time.Millisecond)
	t = lap("main.request", "main.common", t)
	if i%10 == 9 {
		rare()
		lap("main.request", "main.rare", t)
	}
	lap("main.request", "", start)
}

//go:noinline
func walk(depth int) {
	start := time.Now()
	if depth == 0 {
		pause(12 * time.Millisecond)
		lap("main.walk", "main.pause", start)
		return
	}
	common(2 * time.Millisecond)
	lap("main.walk", "main.common", start)
	walk(depth - 1)
}

//go:noinline
func pause(d time.Duration) {
	start := time.Now()
	time.Sleep(d)
	lap("main.pause", "", start)
}

var errGone = errors.New("record is gone")

type quotaError struct{ limit int }

func (e quotaError) Error() string { return "over quota" }

//go:noinline
func fetch(i int) error {
	switch i % 10 {
	case 0:
		return io.EOF
	case 1:
		return errGone
	case 2:
		return fmt.Errorf("record %d: %w", i, os.ErrNotExist)
	case 3:
		return quotaError{1000 + i}
	case 4:
		return syscall.ENOSPC
	}
	return nil
}

//go:noinline
func load(i int) (int, error) {
	if err := fetch(i); err != nil {
		return 0, err
	}
	return i, nil
}

type account struct {
	Name  string
	Age   int
	Token string
}

//go:noinline
func login(who *account, password string, scopes []int) (ok bool, err error) {
	count(password + who.Token)
	return len(scopes) > 2, errGone
}
