package advice

import "cmp"

// Term names an option of a request, or a way to use one.
type Term string

// The terms. On the command line each is the flag of its name, unless shellTerms has it.
const (
	Service  Term = "service"
	Host     Term = "host"
	Build    Term = "build"
	Since    Term = "since"
	Duration Term = "duration"
	Focus    Term = "focus"
	Files    Term = "files"
	Func     Term = "func"
	Hz       Term = "hz"
	Source   Term = "source"
	DB       Term = "db"

	NoCallees   Term = "no_callees"   // time a function without its callees
	TraceCaller Term = "trace_caller" // time a caller of a function, with its callees
	TraceOne    Term = "trace_one"    // the same, for one of the callers that follow
	Privileges  Term = "privileges"   // get the privileges to measure
	ProcessName Term = "process_name" // what names a running process
	Watch       Term = "watch"        // have a daemon profile a service continuously
)

var shellTerms = map[Term]string{
	NoCallees:   "leave out --callees",
	TraceCaller: "trace a caller with --callees",
	TraceOne:    "trace one of these with --callees",
	Privileges:  "run the command with sudo",
	ProcessName: "a name that `ps -e` lists",
	Watch:       "`probe serve --watch`",
}

// String returns the term as the command line says it.
func (t Term) String() string { return cmp.Or(shellTerms[t], "--"+string(t)) }
