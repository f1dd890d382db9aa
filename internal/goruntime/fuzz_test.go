package goruntime

import (
	"encoding/binary"
	"errors"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"
	"unicode/utf8"
	"unsafe"

	"github.com/probe/probe/internal/fixture"
	"github.com/probe/probe/internal/process"
)

func FuzzDecodeG(f *testing.F) {
	l := must(ReadLayout(open(f, must(os.Executable()))))
	for status := range byte(12) {
		g := []byte(strings.Repeat("\x01", l.GBytes()))
		binary.LittleEndian.PutUint32(g[l.G.Status:], uint32(status))
		f.Add(g)
	}
	f.Fuzz(func(t *testing.T, memory []byte) {
		b := make([]byte, l.GBytes())
		copy(b, memory)
		g := l.DecodeG(b)
		if stale := g.Status == Running || g.Status == Dead; stale && g.SP|g.PC != 0 || l.WaitReason(g.WaitReason) == "" {
			t.Fatalf("got %+v", g)
		}
	})
}

func FuzzDecodeCapture(f *testing.F) {
	bin := open(f, built(f, "values", fixture.Default))
	signatures := NewSignatures(bin)
	var captures []*Capture
	for i, fn := range bin.Funcs() {
		if !strings.HasPrefix(fn.Name, "main.") {
			continue
		}
		if args, results, err := signatures.Captures(&bin.Funcs()[i]); err == nil {
			captures = append(captures, args, results)
		}
	}
	for i := range captures {
		f.Add(uint16(i), []byte(strings.Repeat("\x1b\x00\x00\x00\x00\x00\x00\x00", CaptureBytes/8)), uint64(0))
	}
	f.Fuzz(func(t *testing.T, which uint16, bytes []byte, failed uint64) {
		for _, v := range captures[int(which)%len(captures)].Decode(bytes, failed, nil) {
			if (v.Value != "") == (v.Unavailable != "" || v.Redacted) || !utf8.ValidString(v.Value) || strings.ContainsAny(v.Value, "\x00\x1b") {
				t.Fatalf("got %+q", v.Value)
			}
		}
	})
}

// FuzzDescribeError starts from the test's own errors. An itab is given by its
// distance from one of theirs, so that an input means the same in every run.
func FuzzDescribeError(f *testing.F) {
	p := must(process.Open(os.Getpid()))
	defer p.Close()
	image := must(p.Image())
	defer image.Close()
	itab := func(err error) process.Addr { return *(*process.Addr)(unsafe.Pointer(&err)) }
	errs, origin := NewErrors(image), itab(io.EOF)
	if got := errs.Describe(ErrorSample{Itab: origin}); got.Type != "*errors.errorString" {
		f.Fatalf("io.EOF is described as %+v", got)
	}
	for _, err := range []error{io.EOF, syscall.ENOENT, &os.PathError{}, errors.Join(io.EOF), os.ErrDeadlineExceeded} {
		f.Add(int32(itab(err)-origin), []byte("\x02\x00\x00\x00\x00\x00\x00\x00\xff\xff\xff\xff\xff\xff\xff\xff"), []byte("caf\xc3"))
	}
	f.Fuzz(func(t *testing.T, distance int32, object, text []byte) {
		sample := ErrorSample{Itab: origin + process.Addr(distance)}
		if copy(sample.Object[:], object); len(text) > 0 {
			sample.Text = text[:min(len(text), maxTextBytes)]
		}
		if got := errs.Describe(sample); len(got.Text) > maxTextBytes+len(cutMark) {
			t.Fatalf("got %+v", got)
		}
	})
}
