package goruntime

import (
	"encoding/binary"
	"reflect"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/process"
)

// Errors tells what the error values of one process are. It reads on demand, and
// is not safe for concurrent use.
type Errors struct {
	image     *process.Image
	itabs     map[process.Addr]*dwarf.Type
	sentinels map[errorValue]string // their names, or ""; nil until needed
}

// NewErrors returns the Errors of a process.
func NewErrors(image *process.Image) *Errors {
	return &Errors{image: image, itabs: map[process.Addr]*dwarf.Type{}}
}

// ErrorSample is a non-nil error as it was when a function returned it.
type ErrorSample struct {
	Itab, Data process.Addr
	Object     [64]byte // the bytes at Data, or zeros if they could not be read
	// Text is the start of the string that the first two words of Object would
	// describe, or nil if they do not look like one.
	Text []byte
}

// Error describes an error value.
type Error struct {
	Type       string // such as "*fs.PathError", or "unknown"
	Sentinel   string // such as "io.EOF", if the value has a known name
	IsSentinel bool   // it is a package-level value, named or not
	// Text is the message, or for a type that composes one, such as
	// *fs.PathError, the operation that failed. It is empty for other types.
	// Credentials in it are masked.
	Text string
}

// leadingText has the types whose first field is a string worth showing, and the
// name of that field, since a type's name does not identify its package.
var leadingText = map[string]string{
	"*errors.errorString": "s", "*fmt.wrapError": "msg", "*fmt.wrapErrors": "msg",
	"*errors.fundamental": "msg", "*http.ProtocolError": "ErrorString",
	"*fs.PathError": "Op", "*os.LinkError": "Op", "*net.OpError": "Op", "*url.Error": "Op",
	"*os.SyscallError": "Syscall", "*strconv.NumError": "Func", "*json.SyntaxError": "msg",
	"*net.AddrError": "Err",
}

// singletons has the types that have one value.
var singletons = map[string]struct{ name, text string }{
	"context.deadlineExceededError": {"context.DeadlineExceeded", "context deadline exceeded"},
	"*poll.DeadlineExceededError":   {"os.ErrDeadlineExceeded", "i/o timeout"},
	"poll.errNetClosing":            {"net.ErrClosed", "use of closed network connection"},
}

// Describe tells what an error is. It mostly works after the process has ended. It reads
// the process only for itabs that were made at run time and for sentinels that the linker
// did not initialise, and only the first time that it or Sentinels needs them.
func (e *Errors) Describe(sample ErrorSample) Error {
	t := e.dynamicType(sample.Itab, true)
	if t == nil {
		return Error{Type: "unknown"}
	}
	if only, ok := singletons[t.Name]; ok {
		return Error{Type: t.Name, Sentinel: only.name, IsSentinel: true, Text: only.text}
	}
	described := Error{Type: t.Name}
	described.Sentinel, described.IsSentinel = e.findSentinels()[errorValue{t.Addr, sample.Data}]
	first, second := binary.LittleEndian.Uint64(sample.Object[:]), binary.LittleEndian.Uint64(sample.Object[8:])
	switch {
	case t.Name == "syscall.Errno" && first != 0:
		described.Text = syscall.Errno(first).Error()
		if name := unix.ErrnoName(syscall.Errno(first)); name != "" {
			described.Sentinel, described.IsSentinel = "syscall."+name, true
		}
	case startsWithText(t):
		text := sample.Text
		if text == nil {
			// BPF cannot read a constant whose page the target has never touched.
			text = e.image.Bytes(e.image.Linked(process.Addr(first)), int(min(second, maxTextBytes)))
		}
		if len(text) > 0 {
			start, mark := masked(text, second)
			described.Text = start + mark
		}
	}
	return described
}

// startsWithText reports whether the data word of an error of type t points at a
// string that describes it.
func startsWithText(t *dwarf.Type) bool {
	if t.Kind != reflect.Pointer {
		return t.Kind == reflect.String
	}
	object, err := t.Elem()
	if err != nil {
		return false
	}
	if object.Kind == reflect.String {
		return true
	}
	name, known := leadingText[t.Name]
	if !known {
		return false
	}
	fields, _ := object.Fields()
	return len(fields) > 0 && fields[0].Name == name
}

// dynamicType returns the type that the first word of an interface stands for,
// or nil. That word is an itab, or for an empty interface the type itself.
func (e *Errors) dynamicType(first process.Addr, isItab bool) *dwarf.Type {
	const maxItabs = 1 << 14
	if !isItab {
		t, _ := e.image.Type(e.image.Linked(first))
		return t
	}
	if t := e.itabs[first]; t != nil {
		return t
	}
	descriptor, static := e.image.Pointer(e.image.Linked(first) + dwarf.ItabType)
	if !static {
		word, err := e.image.Process.ReadWord(first + dwarf.ItabType)
		if err != nil {
			return nil
		}
		descriptor = e.image.Linked(process.Addr(word))
	}
	t, _ := e.image.Type(descriptor)
	if t != nil && len(e.itabs) < maxItabs {
		e.itabs[first] = t
	}
	return t
}
