// Values calls functions of many signatures once each, on its first thread, and
// prints as JSON what it passed to them and what they returned.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"runtime"
	"strings"
	"syscall"
	"time"
)

func init() { runtime.LockOSThread() }

// call is the truth about one call. Values are "name=text", in order.
type call struct {
	Args, Results []string
	// These describe the last result, if it is an error.
	ErrorType, ErrorText, Sentinel string
}

var calls = map[string]*call{}

// values formats a list of values, which semicolons separate.
func values(format string, a ...interface{}) []string {
	return strings.Split(fmt.Sprintf(format, a...), "; ")
}

func failed(name string, err error, text, sentinel string) {
	calls[name] = &call{ErrorType: fmt.Sprintf("%T", err), ErrorText: text, Sentinel: sentinel}
}

func main() {
	pid := os.Getpid() // so that no value is a constant
	callWithValues(pid)
	callForErrors(pid)
	if err := json.NewEncoder(os.Stdout).Encode(calls); err != nil {
		panic(err)
	}
}

func callWithValues(pid int) {
	name := fmt.Sprint("order-", pid)
	wait := time.Duration(pid) * time.Millisecond

	sum, odd := numbers(-7, 65535, -pid, 1.5, true, wait)
	calls["numbers"] = &call{
		Args:    values("a=-7; b=65535; c=%d; ratio=<unavailable>; ok=true; wait=%v", -pid, wait),
		Results: values("sum=%d; odd=%t", sum, odd),
	}

	long := strings.Repeat("€", 100)
	joined := texts(name, "", long, []byte(name), []byte{0, 1, 0xff})
	calls["texts"] = &call{
		Args:    values(`short=%q; empty=""; long=%q… (len 300); text=%q (len %d); raw=0x0001ff (len 3)`, name, long[:126], name, len(name)),
		Results: values("#1=%q", joined),
	}

	tail := lists([]int{pid, 2, 3, 4, 5, 6, 7, 8, 9}, []string{"a", name}, nil, [3]int16{-1, 0, 1})
	calls["lists"] = &call{
		Args:    values(`ids=[%d, 2, 3, 4, 5, 6, 7, 8, …] (len 9); names=["a", %q] (len 2); none=nil; triple=[-1, 0, 1]`, pid, name),
		Results: values("#1=[%d] (len 1)", tail[0]),
	}

	o := &order{ID: pid, Name: name, Price: 2.25, Next: &order{}}
	p := o.structs(point{1, 0.5, -2}, nil)
	calls["(*order).structs"] = &call{
		Args:    values("o=&{ID: %d, Name: %q, Price: 2.25, Next: %p}; at={X: 1, Weight: <unavailable>, Y: -2}; other=nil", pid, name, o.Next),
		Results: values("#1={X: %d, Weight: <unavailable>, Y: %d}", p.X, p.Y),
	}

	_, _, _, err := crowded([2]int8{1, 2}, name, name, name, name, "fifth", pid)
	calls["crowded"] = &call{
		Args:      values(`pair=[1, 2]; a=%[1]q; b=%[1]q; c=%[1]q; d=%[1]q; e="fifth"; last=%d`, name, pid),
		Results:   values("#1=nil; #2=nil; #3=nil; #4=io.EOF"),
		ErrorType: fmt.Sprintf("%T", err), ErrorText: err.Error(), Sentinel: "io.EOF",
	}

	opaque(context.Canceled, wait, os.Stdin, map[int]int{}, nil)
	calls["opaque"] = &call{Args: values("cause=context.Canceled; v=%T(…); r=%T(…); m=non-nil; f=nil", wait, os.Stdin)}

	issueToken("ann", "hunter2-"+name, &account{name, "hunter2-key"}, Credentials{"hunter2-id"})
	calls["issueToken"] = &call{
		Args:    values(`user="ann"; password=<redacted>; a=&{Owner: %q, APIKey: <redacted>}; c=<redacted>`, name),
		Results: values("#1=<redacted>; #2=nil"),
	}

	n, _ := deferring(pid)
	calls["deferring"] = &call{Args: values("n=%d", pid), Results: values("#1=%d; #2=nil", n)}
	calls["escaping"] = &call{Args: values("n=%d; s=%q", pid, name), Results: values("out=%d", escaping(pid, name))}
	calls["inlined"] = &call{Args: values("a=%d; b=%q", pid, name), Results: values("#1=%d; #2=true", pid+len(name))}
	inlined(pid, name)
	notInlined(pid, name)
	calls["generic"] = &call{Args: values("v=%q; n=%d", name, pid), Results: values("#1=%q", generic(name, pid))}
	calls["(*box).put"] = &call{Args: values("b=&{held: 4}; v=%d", pid), Results: values("#1=%d", (&box[int]{4}).put(pid))}
	calls["blanks"] = &call{Args: values("#1=1; n=%d; #3=true", pid), Results: values("#1=%d", blanks(1, pid, true))}
}

func callForErrors(pid int) {
	err := failEOF(pid)
	failed("failEOF", err, err.Error(), "io.EOF")
	err = failOwn(pid)
	failed("failOwn", err, err.Error(), "main.ErrSoldOut")
	err = failFresh(pid)
	failed("failFresh", err, err.Error(), "")
	_, err = failWrapped(pid)
	failed("failWrapped", err, err.Error(), "")
	err = failErrno(pid)
	failed("failErrno", err, syscall.ENOENT.Error(), "syscall.ENOENT")
	err = failDeadline(pid)
	failed("failDeadline", err, err.Error(), "context.DeadlineExceeded")
	err = failPath(pid)
	failed("failPath", err, err.(*os.PathError).Op, "")
	err = failString(pid)
	failed("failString", err, err.Error(), "")
	err = failAsserted(&late{pid})
	failed("failAsserted", err, "", "")
}
