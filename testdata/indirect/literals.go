package main

import (
	"errors"
	"fmt"
	"io"
)

// Each function here whose name starts with "text" has exactly the literals that
// its source shows, and the messages of the errors that it names.

var (
	errClosed = errors.New("the ledger is closed")
	errLimit  = fmt.Errorf("over the limit of %d", 3)

	lastText  string
	lastError error
	lastEntry *entry
)

type entry struct {
	id          int
	key, remark string
}

//go:noinline
func keep(s string) { lastText = s }

//go:noinline
func textArgument() {
	keep("passed in registers")
	keep("größe überschritten")
}

//go:noinline
func textFormat(n int) error {
	return fmt.Errorf("order %d is unknown", n)
}

//go:noinline
func textInterface() {
	fmt.Fprintln(io.Discard, "boxed in an interface", total)
}

//go:noinline
func textConcatenation(s string) string {
	return "before the name " + s + " and after it"
}

//go:noinline
func textBranches(n int) string {
	s := "the usual answer"
	if n > 2 {
		keep(s)
		s = "another"
	}
	return s
}

//go:noinline
func textSwitch(s string) int {
	switch s {
	case "PUT":
		return 1
	case "subscribe":
		return 2
	case "a case that is too long to compare in place":
		return 3
	}
	return 0
}

//go:noinline
func textFields() {
	lastEntry = &entry{id: 7, key: "stored in a field", remark: "and in the next"}
}

//go:noinline
func textNewError() error {
	return errors.New("made by an inlined call")
}

//go:noinline
func textSentinels(err error) error {
	if err == errClosed {
		return errLimit
	}
	return nil
}

//go:noinline
func textPanic(n int) {
	if n < 0 {
		panic("a negative count")
	}
	total++
}

func textInlined() {
	keep("belongs to the inlined function")
}

//go:noinline
func textOuter() {
	textInlined()
	keep("belongs to its caller")
}

//go:noinline
func useLiterals() {
	textArgument()
	textInterface()
	textFields()
	textPanic(textSwitch(textConcatenation(textBranches(total))))
	textInlined()
	textOuter()
	lastError = textSentinels(textFormat(total))
	lastError = textNewError()
}
