package store

import (
	"context"
	"net/url"
	"strings"

	"github.com/duckdb/duckdb-go/v2"
)

// mode is the purpose for which a store is opened.
type mode int

const (
	reading mode = iota
	writing
	querying // a user's SQL
)

// Tx is an open store. It is valid only inside the function that received it.
//
// It calls the driver directly: database/sql opens and closes connections on
// goroutines of its own, which lack the credentials of Options.As.
type Tx struct {
	ctx       context.Context
	path      string
	connector *duckdb.Connector
	conn      *duckdb.Conn
	failed    error // the first error, after which nothing may be committed
}

// open opens an existing store.
func open(ctx context.Context, path string, mode mode) (*Tx, error) {
	if err := checkHeader(path); err != nil {
		return nil, err
	}
	tx, err := connect(ctx, path, mode)
	if err != nil {
		return nil, err
	}
	version, err := tx.version()
	if err == nil && mode == writing {
		if err = createLog(path); err == nil {
			err = tx.migrate(version)
		}
	}
	if err != nil {
		tx.close()
		return nil, err
	}
	return tx, nil
}

// connect starts a DuckDB instance and attaches the database at path to it.
// Naming the file in the driver's DSN instead would read it as a URL, and
// would share one instance between this process's transactions.
func connect(ctx context.Context, path string, mode mode) (*Tx, error) {
	settings := url.Values{
		"autoinstall_known_extensions":  {"false"},
		"autoload_known_extensions":     {"false"},
		"storage_compatibility_version": {"v1.2.0"},
		"threads":                       {"1"}, // the caller's: DuckDB starts none
		"memory_limit":                  {"128MB"},
		"temp_directory":                {""},
		// Commits go to the log, never straight to a checkpoint; see transact.
		"checkpoint_threshold": {"1TB"},
	}
	options := "READ_ONLY"
	switch mode {
	case writing:
		// A checkpoint rewrites each changed table's last blocks, so small ones are cheap.
		options = "READ_WRITE, BLOCK_SIZE 65536"
	case querying:
		settings.Set("memory_limit", "1GB")
	}
	connector, err := duckdb.NewConnector("?"+settings.Encode(), nil)
	if err != nil {
		return nil, err
	}
	conn, err := connector.Connect(ctx)
	if err != nil {
		connector.Close()
		return nil, err
	}
	tx := &Tx{ctx: ctx, path: path, connector: connector, conn: conn.(*duckdb.Conn)}
	// ATTACH takes no parameters. The store's own files stay accessible after
	// external access is turned off.
	err = tx.run(`PRAGMA disable_checkpoint_on_shutdown;
		ATTACH '` + strings.ReplaceAll(path, "'", "''") + `' AS probe (TYPE duckdb, ` + options + `);
		USE probe;
		SET enable_external_access = false`)
	if err != nil {
		tx.close()
		return nil, err
	}
	return tx, nil
}

// close discards whatever was not committed.
func (tx *Tx) close() {
	tx.conn.Close()
	tx.connector.Close()
}

// transact runs fn and commits its writes.
func (tx *Tx) transact(fn func(*Tx) error) error {
	defer removeEmptyLog(tx.path)
	if err := tx.exec("BEGIN"); err != nil {
		return err
	}
	if err := fn(tx); err != nil {
		return err
	}
	if tx.failed != nil {
		return tx.failed
	}
	// An interrupted commit would leave the caller unsure of its outcome.
	tx.ctx = context.WithoutCancel(tx.ctx)
	if err := tx.exec("COMMIT"); err != nil {
		return err
	}
	// The commit is safe in the log. If there is no room to fold the log into
	// the file, readers replay it and the next writer tries again; an error
	// here would make the caller store the same data twice.
	_ = tx.run("CHECKPOINT")
	return nil
}
