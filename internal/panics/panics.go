// Package panics keeps a bug in one piece of work from ending the whole daemon. A
// target chooses every byte that probe parses, and so may find such a bug.
package panics

import (
	"fmt"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
)

// Error is a panic that was caught.
type Error struct {
	Value any
	Place string // the function and line that raised it
	Stack []byte
}

func (e *Error) Error() string {
	return fmt.Sprintf("a bug in probe, which is worth reporting: %v, in %s", e.Value, e.Place)
}

// Catch returns fn's error, or an *Error if it panics. To pass that panic on to another
// goroutine with its origin intact, panic there with the *Error.
func Catch(fn func() error) (err error) {
	defer func() {
		switch value := recover().(type) {
		case nil:
		case *Error:
			err = value
		default:
			err = &Error{Value: value, Place: origin(), Stack: debug.Stack()}
		}
	}()
	return fn()
}

// origin returns where the running panic began. A deferred function may have recovered
// and raised it again since, so it is the caller of the outermost panic on the stack.
func origin() (place string) {
	pcs := make([]uintptr, 128)
	frames, raising := runtime.CallersFrames(pcs[:runtime.Callers(0, pcs)]), false
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		if frame.Function == "runtime.gopanic" {
			raising = true
		} else if raising && !strings.HasPrefix(frame.Function, "runtime.") {
			place, raising = fmt.Sprintf("%s (%s:%d)", filepath.Base(frame.Function), filepath.Base(frame.File), frame.Line), false
		}
	}
	return place
}
