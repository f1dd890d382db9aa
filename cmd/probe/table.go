package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"
)

// table is rows of text in aligned columns. A column that is empty below its
// heading is left out.
type table struct {
	headings []string
	rows     [][]string
	// keepEmpty shows every column.
	keepEmpty bool
}

func newTable(headings ...string) *table { return &table{headings: headings} }

func (t *table) add(cells ...string) {
	for i := range cells {
		cells[i] = escape(cells[i], "")
	}
	t.rows = append(t.rows, cells)
}

func (t *table) write(w io.Writer) {
	all := append([][]string{t.headings}, t.rows...)
	lines := make([]strings.Builder, len(all))
	for column := range t.headings {
		if !t.keepEmpty && !slices.ContainsFunc(t.rows, func(row []string) bool { return column < len(row) && row[column] != "" }) {
			continue
		}
		cell := func(row []string) string {
			if column < len(row) {
				return row[column]
			}
			return ""
		}
		// One long cell must not widen a million others.
		const maxWidth = 120
		width := 0
		for _, row := range all {
			width = max(width, min(utf8.RuneCountInString(cell(row)), maxWidth))
		}
		for i, row := range all {
			fmt.Fprintf(&lines[i], "%-*s  ", width, cell(row))
		}
	}
	for i := range lines {
		fmt.Fprintln(w, strings.TrimRight(lines[i].String(), " "))
	}
}

// writeSection writes a table that has rows after a blank line, and says how
// many were left out.
func (t *table) writeSection(w io.Writer, left int) {
	if len(t.rows) > 0 {
		fmt.Fprintln(w)
		t.write(w)
		omitted(w, left)
	}
}
