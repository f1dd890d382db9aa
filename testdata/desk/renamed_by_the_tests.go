package main

import "time"

// Tests overwrite this function's name and its file's in the executable, with
// text that no Go source could give them.
//
//go:noinline
func renamedByTheTestsOfEscaping() { time.Sleep(6 * time.Millisecond) }
