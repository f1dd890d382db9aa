package clickhouse

import (
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// neededSettings are what the store relies on. Defaults change between releases, and a
// user's profile may say otherwise, so every statement carries those that the server has.
var neededSettings = map[string]string{
	// An insert is answered only once it can be read, on whichever replica the next
	// statement reaches. One that is behind then refuses, and does not leave rows out.
	"async_insert":                  "0",
	"wait_for_async_insert":         "1",
	"insert_distributed_sync":       "1",
	"insert_quorum":                 "auto",
	"insert_quorum_parallel":        "0",
	"select_sequential_consistency": "1",

	// An answer is current and whole, or is an error.
	"use_query_cache":         "0",
	"skip_unavailable_shards": "0",
	"distinct_overflow_mode":  "throw",
	"group_by_overflow_mode":  "throw",
	"join_overflow_mode":      "throw",
	"read_overflow_mode":      "throw",
	"result_overflow_mode":    "throw",
	"set_overflow_mode":       "throw",
	"sort_overflow_mode":      "throw",
	"timeout_overflow_mode":   "throw",

	// RowBinary does not say that a column has become Nullable.
	"aggregate_functions_null_for_empty": "0",
	"data_type_default_nullable":         "0",
	"join_use_nulls":                     "0",

	// Retention drops a day, however large.
	"max_partition_size_to_drop": "0",
}

// negotiateSettings finds which of the needed settings can be sent, since a server refuses
// a statement with one that it does not know. Every user may read system.settings.
func (s *session) negotiateSettings() {
	s.settings.Store(nil) // the server may have been replaced by an older one
	var names []string
	for _, name := range slices.Sorted(maps.Keys(neededSettings)) {
		names = append(names, quote(name))
	}
	// Older releases lack the columns type and readonly.
	answer := s.post(url.Values{}, []byte("SELECT * FROM system.settings WHERE name IN ("+strings.Join(names, ", ")+") FORMAT TSKV"))
	if s.err() != nil {
		return
	}
	settings := url.Values{}
	var fixed []string
	for line := range strings.Lines(string(answer)) {
		has := map[string]string{}
		for field := range strings.SplitSeq(strings.TrimSuffix(line, "\n"), "\t") {
			column, value, _ := strings.Cut(field, "=")
			has[column] = value
		}
		name, want := has["name"], neededSettings[has["name"]]
		quorum, _ := strconv.Atoi(has["value"])
		switch {
		case want == "":
		case name == "insert_quorum" && (quorum > 1 || has["type"] != "UInt64Auto"):
			// The operator has chosen a quorum, or must: this release cannot find a majority itself.
		case has["readonly"] != "1":
			settings.Set(name, want)
		case has["value"] != want:
			fixed = append(fixed, name+" = "+want)
		}
	}
	text := strings.Join(fixed, ", ")
	if text != s.fixedSettings && text != "" {
		s.log("ClickHouse at %s does not let its user set %s, on which the store relies; allow that in the user's profile", s.client, text)
	}
	s.fixedSettings = text
	s.settings.Store(&settings)
}
