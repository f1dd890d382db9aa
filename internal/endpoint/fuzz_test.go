package endpoint

import (
	"encoding/binary"
	"os"
	"reflect"
	"testing"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/process"
)

// FuzzRequestEvent varies what a target and its clients choose. The lengths in an
// event are the BPF program's, which keeps them within the arrays.
func FuzzRequestEvent(f *testing.F) {
	hasStatus := uint32(bpf.RequestsFlagFLAG_HAS_STATUS)
	f.Add("GET", "/users/7", "GET /users/{id}", uint32(200), hasStatus)
	f.Add("\x1b[2J", "/\xff/%00//", "{/}/{x:(}", uint32(1<<32-1), hasStatus)
	f.Add("", "/shop.Till/Pay", "", uint32(99), hasStatus|uint32(bpf.RequestsFlagFLAG_GRPC))
	f.Add("CONNECT", "", " ", uint32(0), uint32(bpf.RequestsFlagFLAG_HIJACKED|bpf.RequestsFlagFLAG_PATH_CUT))
	f.Fuzz(func(t *testing.T, method, path, pattern string, status, flags uint32) {
		sent := newRecord(method, path, pattern[:min(len(pattern), maxPatternBytes)], status)
		sent.Flags = flags
		var r record
		decode(&r, must(binary.Append(nil, binary.NativeEndian, sent)))
		agg := newAggregator()
		agg.add(&r, outcomeOf(&r, requestPanic{}, true))
		for name, n := range agg.counts() {
			if !printable(name) || n != 1 {
				t.Fatalf("%d requests of %q", n, name)
			}
		}
	})
}

// FuzzPanicEvent gives addresses by their distance from a function of the test's
// own, which plays the target.
func FuzzPanicEvent(f *testing.F) {
	p := must(process.Open(os.Getpid()))
	defer p.Close()
	image := must(p.Image())
	defer image.Close()
	origin := uint64(reflect.ValueOf(newAggregator).Pointer())
	near := func(distance int32) uint64 { return origin + uint64(distance) }
	f.Add(int32(0), int32(0), int32(0), make([]byte, 64))
	f.Add(int32(40), int32(uint64(reflect.ValueOf(reflect.TypeOf(os.ErrClosed)).Pointer())-origin), int32(-1), []byte("\x20\x00\x00\x00\x00\x00\x00\x80"))
	pending := newPanicTracker(image)
	f.Fuzz(func(t *testing.T, pc, typ, data int32, stack []byte) {
		e := bpf.RequestsPanic{Goid: 1, Start: 1, Pc: near(pc), Type: near(typ), Data: near(data), Sp: 0xc000100000, FramePc: near(pc + data), FrameSp: 0xc000100000 + 2*uint64(len(stack))}
		for ; len(stack) >= 4 && int(e.InnerLen) < len(e.Inner); stack, e.InnerLen = stack[4:], e.InnerLen+8 {
			binary.NativeEndian.PutUint64(e.Inner[e.InnerLen:], near(int32(binary.NativeEndian.Uint32(stack))))
		}
		e.OuterLen = uint64(copy(e.Outer[:], e.Inner[:e.InnerLen]))
		pending.add(must(binary.Append(nil, binary.NativeEndian, e)))
		got := pending.take(&record{Goid: 1, Start: 1, Panics: 1})
		if (got.kind == handlerPanic || got.kind == containedPanic) != (got.origin != nil) || len(pending.pending) > 0 {
			t.Fatalf("got %+v, and %d are left", got, len(pending.pending))
		}
	})
}
