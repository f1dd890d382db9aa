package advice

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Code is the class of an error. It stays the same on the way from an agent or a daemon,
// whatever the words. errors.Is(err, code) tests for one.
type Code string

// The codes.
const (
	Invalid         Code = "invalid" // the request is wrong in itself, whatever is stored or running
	Unauthenticated Code = "unauthenticated"
	Denied          Code = "denied"
	Limited         Code = "limited"
	Cancelled       Code = "cancelled"
	EmptyStore      Code = "empty_store"
	UnknownService  Code = "unknown_service"
	UnknownProcess  Code = "unknown_process"
	UnknownFunction Code = "unknown_function"
	UnknownSession  Code = "unknown_session"
	Failed          Code = "failed" // any other
)

func (c Code) Error() string { return string(c) }

// Is makes the code Cancelled match context.Canceled.
func (c Code) Is(target error) bool { return c == Cancelled && target == context.Canceled }

// Failure is an error with a code, or with steps or terms in its message. It is also
// how any error is sent to another process.
type Failure struct {
	Message string `json:"error,omitempty"`
	Code    Code   `json:"code,omitempty"`
	// Parts is the message, unless that is plain.
	Parts Text `json:"parts,omitempty"`

	cause error
}

// Errorf is fmt.Errorf that keeps the parts of its message, as Textf does.
func Errorf(format string, args ...any) error { return Code("").Errorf(format, args...) }

// Errorf returns an error with the code.
func (c Code) Errorf(format string, args ...any) error {
	cause := fmt.Errorf(format, args...)
	return &Failure{Message: cause.Error(), Code: c, Parts: Textf(strings.ReplaceAll(format, "%w", "%v"), args...), cause: cause}
}

func (f *Failure) Error() string { return f.Message }

// Unwrap puts the failure's code into its chain, ahead of those of its cause.
func (f *Failure) Unwrap() []error {
	unset := func(err error) bool { return err == nil || err == Code("") } //nolint:errorlint // not a search of a chain
	return slices.DeleteFunc([]error{f.Code, f.cause}, unset)
}

// CodeOf returns the outermost code in an error's chain.
func CodeOf(err error) Code {
	if code, ok := errors.AsType[Code](err); ok {
		return code
	}
	if errors.Is(err, context.Canceled) {
		return Cancelled
	}
	return Failed
}

// TextOf returns an error's message with the parts of the failures that it wraps.
func TextOf(err error) (t Text) {
	var wrapped []error
	switch err := err.(type) { //nolint:errorlint // each link of the chain is visited in turn
	case *Failure:
		if err.Parts != nil {
			return err.Parts
		}
	case interface{ Unwrap() error }:
		wrapped = []error{err.Unwrap()}
	case interface{ Unwrap() []error }:
		wrapped = err.Unwrap()
	}
	// fmt.Errorf and errors.Join repeat the messages of what they wrap, in order.
	rest := err.Error()
	for _, inner := range wrapped {
		if inner == nil {
			continue
		}
		if before, after, found := strings.Cut(rest, inner.Error()); found {
			t, rest = t.plus(Text{{Words: before}}).plus(TextOf(inner)), after
		}
	}
	return t.plus(Text{{Words: rest}})
}

// Flatten returns all of an error that another process can use.
func Flatten(err error) Failure {
	f := Failure{Message: err.Error(), Code: CodeOf(err)}
	if parts := TextOf(err); !parts.Plain() {
		f.Parts = parts
	}
	return f
}
