package duckdb

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/probe/probe/internal/fixture"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/store"
)

// oneSample returns a flush whose only sample has 2^sequence nanoseconds.
func oneSample(sequence int64) *store.Flush {
	return &store.Flush{
		Measurement: store.Measurement{Key: "k", Service: "shop", BuildID: "b", Kind: "attach", From: noon, To: noon},
		Build:       static.Build{ID: "b"}, Sequence: sequence,
		Periods: []store.Period{{Profile: wallProfile(noon, map[string]int64{"main a": 1 << sequence})}},
	}
}

func TestSpooledFlushesAreStoredInOrderAndOnce(t *testing.T) {
	t.Parallel()
	s := absentStore(t)
	write(t, s, func(*Tx) {})
	for sequence := range int64(4) {
		check(t, s.Spool(store.Deferred{Flush: oneSample(1 + sequence)}))
	}
	first := must(filepath.Glob(s.SpoolPath() + "/*"))[0]
	content := must(os.ReadFile(first))
	check(t, os.WriteFile(first+"-torn.zst", content[:len(content)/2], 0o600))

	var users errgroup.Group
	for range 3 {
		users.Go(func() error { return New(s.opts).use(t.Context(), reading, func(*Tx) error { return nil }) })
	}
	write(t, s, func(tx *Tx) { must(tx.AddFlushes([]*store.Flush{oneSample(5)})) })
	check(t, users.Wait())

	// This is what a process leaves that is killed between storing a file and removing it.
	check(t, os.Mkdir(s.SpoolPath(), 0o700))
	check(t, os.WriteFile(first, content, 0o600))
	same(t, "stored", viewedCallTimes(t, s), map[string]int64{"main a": 2 + 4 + 8 + 16 + 32})
	same(t, "left over", must(filepath.Glob(s.SpoolPath()+"*")), []string{s.SpoolPath() + "-damaged-" + filepath.Base(first) + "-torn.zst"})
}

func TestSpooledFlushOfAnotherUserTakesAServiceFromItsOwner(t *testing.T) {
	t.Parallel()
	s := absentStore(t)
	for i, step := range []struct{ user, owner int }{{7, 7}, {7, 7}, {8, -1}, {7, -1}} {
		check(t, s.Spool(store.Deferred{Flush: oneSample(int64(i + 1)), Owner: &step.user}))
		read(t, s, func(tx *Tx) { same(t, "owner", must(tx.Services())[0].Owner, step.owner) })
	}
}

func TestSpoolOfAStrangerIsNotUsed(t *testing.T) {
	t.Parallel()
	fixture.NeedRoot(t)
	s := absentStore(t)
	write(t, s, func(*Tx) {})
	check(t, s.Spool(store.Deferred{Flush: oneSample(1)}))
	check(t, os.Chown(s.SpoolPath(), nobody, nobody))
	if s.Spool(store.Deferred{Flush: oneSample(2)}) == nil {
		t.Error("a flush was left with a stranger")
	}
	write(t, s, func(tx *Tx) { same(t, "services", must(tx.Services()), nil) })
}

func TestSpooledWriteThatIsRejectedHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	s, bad := absentStore(t), oneSample(2)
	bad.Periods[0].Profile.Samples[0].Stack = 99
	for _, f := range []*store.Flush{oneSample(1), bad, oneSample(3)} {
		check(t, s.Spool(store.Deferred{Flush: f}))
	}
	write(t, s, func(tx *Tx) { must(tx.AddFlushes([]*store.Flush{oneSample(4)})) })
	same(t, "stored", viewedCallTimes(t, s), map[string]int64{"main a": 2 + 8 + 16})
	same(t, "set aside", len(s.SetAside()), 1)
}
