package duckdb

import (
	"context"
	"os"
	"strings"

	"github.com/duckdb/duckdb-go/v2"
)

// mode is the purpose for which a store is opened.
type mode int

const (
	reading mode = iota
	writing
	querying  // a user's SQL
	exporting // to a scratch file
)

// memoryLimits also bound DuckDB's cache of the file, and what does not fit spills to
// disk. Writes run beside the target all the time, so theirs is the tightest.
var memoryLimits = [...]string{reading: "128MB", writing: "48MB", querying: "1GB", exporting: "256MB"}

// releaseMemory makes DuckDB's allocator return free memory to the kernel. It does so
// whenever the limit is set, and otherwise never while it is idle.
var releaseMemory = "SET memory_limit = '" + memoryLimits[writing] + "'"

// Tx is an open store. It is valid only inside the function that received it.
//
// It calls the driver directly: database/sql opens and closes connections on
// goroutines of its own, which lack the credentials of Options.As.
type Tx struct {
	ctx  context.Context
	pool *pool
	path string // of the store, also when a copy of it is open
	*instance
	conn        *duckdb.Conn
	scratch     *os.File // nil unless it is exporting
	failed      error    // the first error; see statement.go
	staleStacks bool     // Retain has deleted samples, whose stacks may have no other use
	unfinished  bool     // a write has begun and has not reached its checkpoint
}

// open opens an existing store, in the present format.
func (p *pool) open(ctx context.Context, path string, mode mode) (*Tx, error) {
	tx, version, err := p.openAsIs(ctx, path, mode)
	if err != nil {
		return nil, err
	}
	if mode != writing {
		if version == formatVersion {
			p.migratedCopy.Store(nil)
			return tx, nil
		}
		tx.close()
		return p.openMigratedCopy(ctx, path, mode)
	}
	err = createLog(path)
	if err == nil && version < formatVersion {
		// The migration's checkpoint removes the log.
		if err = tx.migrate(version); err == nil {
			err = createLog(path)
		}
	}
	if err != nil {
		tx.unfinished = true
		tx.close()
		return nil, err
	}
	return tx, nil
}

// openAsIs opens an existing store of any known format, and returns that format.
func (p *pool) openAsIs(ctx context.Context, path string, mode mode) (tx *Tx, version int, err error) {
	if err := checkHeader(path); err != nil {
		return nil, 0, err
	}
	if tx, err = p.connect(ctx, path, path, mode); err != nil {
		return nil, 0, err
	}
	if version, err = tx.version(); err != nil {
		tx.close()
		return nil, 0, err
	}
	return tx, version, nil
}

// connect attaches a file, which is the store at path or a copy of it, to an instance
// from the pool.
func (p *pool) connect(ctx context.Context, path, file string, mode mode) (*Tx, error) {
	in, err := p.get(path, file, mode)
	if err != nil {
		return nil, err
	}
	conn, err := in.connector.Connect(ctx)
	if err != nil {
		in.close()
		_ = os.Remove(in.spill)
		return nil, err
	}
	tx := &Tx{ctx: ctx, pool: p, path: path, instance: in, conn: conn.(*duckdb.Conn)}
	options := "READ_ONLY"
	if mode == writing {
		// Every flush fills and rewrites a block for each column, so small ones
		// are cheap. Below this size DuckDB stops bit-packing BIGINTs. A checkpoint
		// merges small row groups in memory, so their size bounds its cost.
		options = "READ_WRITE, BLOCK_SIZE 65536, ROW_GROUP_SIZE 16384"
	}
	allowed := ""
	if mode == exporting {
		if tx.scratch, err = newScratch(); err != nil {
			tx.close()
			return nil, err
		}
		allowed = "SET allowed_paths = ['" + tx.scratch.Name() + "'];"
	}
	// ATTACH takes no parameters. The files of a database that is attached when
	// external access is turned off stay accessible, also after DETACH.
	err = tx.run(`PRAGMA disable_checkpoint_on_shutdown;
		SET memory_limit = '` + memoryLimits[mode] + `';
		ATTACH '` + strings.ReplaceAll(file, "'", "''") + `' AS probe (TYPE duckdb, ` + options + `);
		USE probe;` + allowed + `
		SET enable_external_access = false`)
	if err != nil {
		tx.unfinished = true // so that the instance is not used again
		tx.close()
		return nil, err
	}
	return tx, nil
}

// limitMemory gives the rest of a transaction the memory limit of another mode.
func (tx *Tx) limitMemory(mode mode) {
	tx.exec("SET memory_limit = '" + memoryLimits[mode] + "'")
}

// close lets go of the file, and discards whatever was not committed.
func (tx *Tx) close() {
	tx.ctx = context.WithoutCancel(tx.ctx)
	reuse := tx.usesLeft > 0 && !tx.unfinished && tx.failed == nil && tx.run("USE memory; DETACH probe; "+releaseMemory) == nil
	tx.conn.Close()
	_ = tx.scratch.Close()
	if reuse && os.Remove(tx.spill) == nil {
		tx.pool.put(tx.instance)
	} else {
		tx.instance.close()
		_ = os.RemoveAll(tx.spill)
	}
}

// transact runs fn and commits its writes.
func (tx *Tx) transact(fn func(*Tx) error) error {
	defer removeEmptyLog(tx.path)
	tx.unfinished = true
	tx.exec("BEGIN")
	if err := fn(tx); err != nil {
		return err
	}
	// An interrupted commit would leave the caller unsure of its outcome.
	tx.ctx = context.WithoutCancel(tx.ctx)
	tx.exec("COMMIT")
	if err := tx.err(); err != nil {
		return err
	}
	// The commit is safe in the log. If there is no room to fold the log into
	// the file, readers replay it and the next writer tries again; an error
	// here would make the caller store the same data twice.
	tx.unfinished = tx.run("CHECKPOINT") != nil
	return nil
}
