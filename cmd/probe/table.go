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
	columns int
	rows    []row // the headings first
	// keepEmpty shows every column.
	keepEmpty bool
}

func newTable(headings ...string) *table {
	t := &table{columns: len(headings)}
	t.add(headings...)
	return t
}

// add adds a row, whose last cells may be left out.
func (t *table) add(cells ...string) {
	padded := make(row, t.columns)
	for i, cell := range cells {
		padded[i] = escape(cell, "")
	}
	t.rows = append(t.rows, padded)
}

// write writes the table, and says how many rows were left out.
func (t *table) write(w io.Writer, left int) {
	// One long cell must not widen a million others.
	const maxWidth = 120
	lines := make([]strings.Builder, len(t.rows))
	for column := range t.columns {
		if !t.keepEmpty && !slices.ContainsFunc(t.rows[1:], func(r row) bool { return r[column] != "" }) {
			continue
		}
		width := 0
		for _, r := range t.rows {
			width = max(width, min(utf8.RuneCountInString(r[column]), maxWidth))
		}
		for i, r := range t.rows {
			fmt.Fprintf(&lines[i], "%-*s  ", width, r[column])
		}
	}
	for i := range lines {
		fmt.Fprintln(w, strings.TrimRight(lines[i].String(), " "))
	}
	omitted(w, left)
}

// writeSection writes the table after a blank line, unless it has only headings.
func (t *table) writeSection(w io.Writer, left int) {
	if len(t.rows) > 1 {
		fmt.Fprintln(w)
		t.write(w, left)
	}
}

// row is the cells of a row, or its headings.
type row = []string

// writeList writes a section with a row for each item.
func writeList[T any](w io.Writer, items []T, left int, headings row, cells func(T) row) {
	t := newTable(headings...)
	for _, item := range items {
		t.add(cells(item)...)
	}
	t.writeSection(w, left)
}
