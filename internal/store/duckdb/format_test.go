package duckdb

import (
	"bufio"
	"database/sql/driver"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/fixture"
	"github.com/probe/probe/internal/store"
)

// format1 returns the file of a store that the first release would have made of p.
func format1(t *testing.T, p *callgraph.Profile) []byte {
	path, pool := absentStore(t).opts.Path, new(pool)
	defer pool.drain()
	tx := must(pool.connect(t.Context(), path, path, writing))
	tx.runScripts("migrations/001_*.sql")
	check(t, tx.run(`INSERT INTO probe_format VALUES (1);
		INSERT INTO builds VALUES (1, 'old', '', '', '', '', '', '', false, '', '', 0, 0);
		INSERT INTO service_builds VALUES ('tool', 1, '2026-01-01', '2026-01-01', 1, '');
		INSERT INTO measurements VALUES (1, 'tool', '', 1, 'attach', 7, '2026-01-01', '2026-01-02', 0, 0, 0, 0, 'key', 1);
		INSERT INTO flushes VALUES (1, 1, '2026-01-01', '2026-01-02', 1, ?)`, len(p.Samples)))
	frameIDs, stackIDs := store.ContentIDs(1, p)
	tx.appendRows("frames", len(p.Frames), func(i int, buf []driver.Value) []driver.Value {
		return append(buf, 1, frameIDs[i], p.Frames[i].Function, "", p.Frames[i].Line, 0, false, 0, "", "")
	})
	tx.appendRows("stacks", len(p.Stacks), func(i int, buf []driver.Value) []driver.Value {
		var ids []any
		for _, frame := range p.Stacks[i] {
			ids = append(ids, frameIDs[frame])
		}
		return append(buf, 1, stackIDs[int32(i)], ids)
	})
	tx.appendRows("samples", len(p.Samples), func(i int, buf []driver.Value) []driver.Value {
		return sampleRow(buf, 1, &p.Samples[i], stackIDs[p.Samples[i].Stack], 0)
	})
	tx.exec("CHECKPOINT")
	check(t, tx.err())
	tx.close()
	return must(os.ReadFile(path))
}

func TestOlderFormatIsReadWithoutBeingChanged(t *testing.T) {
	fixture.NeedRoot(t)
	p, dir := deepProfile(1, 100, 50), fixture.PublicDir(t)
	s := New(Options{Path: filepath.Join(dir, "old"), As: asNobody})
	check(t, os.WriteFile(s.opts.Path, format1(t, p), 0o444))
	check(t, os.Chmod(dir, 0o555))
	before := snapshot(t, dir)
	same(t, "the view", viewedCallTimes(t, s), callTimes(p))
	read(t, s, func(tx *Tx) { same(t, "the profile", callTimes(must(tx.Profile(store.Scope{}))), callTimes(p)) })
	must(s.Parquet(t.Context(), store.Extract{Service: "tool", BuildID: "old", Tables: []string{"stack_samples"}}))
	same(t, "files", snapshot(t, dir), before)
}

func TestKillDuringMigrationLosesNothing(t *testing.T) {
	t.Parallel()
	p := deepProfile(1, 5000, 100)
	old, want := format1(t, p), callTimes(p)
	// The first round times a migration and a flush, and the others die at points of that.
	var takes time.Duration
	const rounds = 6
	for round := range time.Duration(rounds) {
		s := absentStore(t)
		check(t, os.WriteFile(s.opts.Path, old, 0o600))
		cmd := writer(t, s, 1)
		lines := bufio.NewScanner(must(cmd.StdoutPipe()))
		check(t, cmd.Start())
		lines.Scan()
		if began := time.Now(); round == 0 {
			lines.Scan()
			takes = time.Since(began)
		}
		time.Sleep(takes * round / rounds)
		_, _ = cmd.Process.Kill(), cmd.Wait()

		write(t, s, func(tx *Tx) {
			same(t, "the profile", callTimes(must(tx.Profile(store.Scope{Service: "tool"}))), want)
			// A stack that was stored before is known again.
			tx.addProfile(1, p.Split(p.Size() / 100)[0])
			same(t, "stacks", tx.number("SELECT count(*) FROM stacks WHERE build_key = 1"), int64(len(p.Stacks)))
		})
	}
}

func TestMigrationThatIsOnlyInTheLogIsRecovered(t *testing.T) {
	t.Parallel()
	p, s := deepProfile(1, 100, 50), absentStore(t)
	check(t, os.WriteFile(s.opts.Path, format1(t, p), 0o600))
	tx := must(s.pool.connect(t.Context(), s.opts.Path, s.opts.Path, writing))
	check(t, tx.run("SET debug_checkpoint_abort = 'before_header'"))
	if tx.migrate(1) == nil {
		t.Fatal("the checkpoint was not cut short")
	}
	tx.unfinished = true
	tx.close()
	same(t, "the view", viewedCallTimes(t, s), callTimes(p))
	write(t, s, func(tx *Tx) { same(t, "the profile", callTimes(must(tx.Profile(store.Scope{}))), callTimes(p)) })
}
