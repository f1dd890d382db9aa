// Package contract has only tests. They hold the DuckDB and the ClickHouse store to
// the same behaviour, by comparing each with what a plain model computes.
//
// PROBE_TEST_CLICKHOUSE, such as http://127.0.0.1:8123, makes them use a running
// server in place of the fixture. They create and drop databases named contract_*.
package contract
