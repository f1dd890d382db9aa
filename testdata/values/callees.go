package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"
)

type point struct {
	X      int8
	Weight float64
	Y      int32
}

type order struct {
	ID    int
	Name  string
	Price float64
	Next  *order
}

type account struct{ Owner, APIKey string }

// Credentials is secret by the name of its type alone.
type Credentials struct{ ID string }

var sink interface{}

//go:noinline
func numbers(a int8, b uint16, c int, ratio float64, ok bool, wait time.Duration) (sum int, odd bool) {
	return int(a) + int(b) + c, c%2 != 0
}

//go:noinline
func texts(short, empty, long string, text, raw []byte) string { return short + "\n" }

//go:noinline
func lists(ids []int, names []string, none []bool, triple [3]int16) []int { return ids[8:] }

//go:noinline
func (o *order) structs(at point, other *order) point { return point{-at.X, 1, int32(o.ID)} }

// crowded runs out of registers for its parameters, and for its error.
//
//go:noinline
func crowded(pair [2]int8, a, b, c, d, e string, last int) ([]int, []int, []int, error) {
	return nil, nil, nil, io.EOF
}

//go:noinline
func opaque(cause error, v interface{}, r io.Reader, m map[int]int, f func()) {}

//go:noinline
func issueToken(user, password string, a *account, c Credentials) (string, error) {
	return password + "!", nil
}

//go:noinline
func deferring(n int) (int, error) {
	defer func() { sink = recover() }()
	return n + 1, nil
}

//go:noinline
func escaping(n int, s string) (out int) {
	sink = []*int{&n, &out}
	return n + len(s)
}

func inlined(a int, b string) (int, bool) { return a + len(b), a > 0 }

var notInlined = inlined

//go:noinline
func generic[T any](v T, n int) T { return v }

type box[T any] struct{ held T }

//go:noinline
func (b *box[T]) put(v T) T {
	v, b.held = b.held, v
	return v
}

//go:noinline
func blanks(_ int8, n int, _ bool) (_ int) { return n * 2 }

// ErrSoldOut is a sentinel that only symbols can name.
var ErrSoldOut = errors.New("sold out")

type refusal string

func (r refusal) Error() string { return string(r) }

// late becomes an error only at run time, so the binary has no itab for it.
type late struct{ n int }

func (*late) Error() string { return "late" }

//go:noinline
func failEOF(int) error { return io.EOF }

//go:noinline
func failOwn(int) error { return ErrSoldOut }

// failFresh returns the text of a sentinel, in a value that is none.
//
//go:noinline
func failFresh(int) error { return errors.New("EOF") }

//go:noinline
func failWrapped(n int) (int, error) { return n, fmt.Errorf("order %d: %w", n, io.EOF) }

//go:noinline
func failErrno(int) error { return syscall.ENOENT }

//go:noinline
func failDeadline(int) error { return context.DeadlineExceeded }

//go:noinline
func failPath(int) error {
	_, err := os.Open("")
	return err
}

//go:noinline
func failString(n int) error { return refusal(fmt.Sprint("no ", n)) }

//go:noinline
func failAsserted(v interface{}) error { return v.(error) }
