package advice

import (
	"cmp"
	"time"

	"github.com/probe/probe/internal/dwarf"
)

// Step is a call of the API that a message advises.
type Step struct {
	Operation string    `json:"operation"`
	Arguments Arguments `json:"arguments"`
	Reason    string    `json:"reason"`
}

// Arguments are fields of the operation's request. One that only the reader can choose,
// such as the words to search for, is left out.
type Arguments struct {
	Service   string        `json:"service,omitempty"`
	Target    string        `json:"target,omitempty"`
	Function  string        `json:"function,omitempty"`
	Functions []string      `json:"functions,omitempty"`
	From      string        `json:"from,omitempty"`
	To        string        `json:"to,omitempty"`
	Path      string        `json:"path,omitempty"`
	Source    *struct{}     `json:"source,omitempty"` // set if the reader is to choose a directory
	Format    string        `json:"format,omitempty"`
	Type      string        `json:"type,omitempty"`
	Focus     string        `json:"focus,omitempty"`
	Duration  time.Duration `json:"duration_ns,omitempty"`
	Callees   bool          `json:"callees,omitempty"`
	Args      bool          `json:"capture_args,omitempty"`
}

// The operations that a step can name. Package api declares them under the same names.
const (
	OpAttach   = "AttachProcess"
	OpTrace    = "TraceFunctions"
	OpContext  = "GetFunctionContext"
	OpSearch   = "SearchFunctions"
	OpPath     = "FindCallPath"
	OpExport   = "ExportProfile"
	OpIndex    = "IndexBinary"
	OpServices = "ListServices"
	OpDoctor   = "CheckHost"
)

// measuring is how long an advised measurement lasts.
const measuring = 10 * time.Second

// The steps that need no argument.
var (
	Attach     = Step{OpAttach, Arguments{Duration: measuring}, "to measure what runs now"}
	Search     = Step{OpSearch, Arguments{}, "to find the function's name"}
	Export     = Step{OpExport, Arguments{}, "to write the stored profile"}
	FlameGraph = Step{OpExport, Arguments{Format: "svg"}, "to see the whole"}
	Services   = Step{OpServices, Arguments{}, "to see what is stored and what runs"}
	Doctor     = Step{OpDoctor, Arguments{}, "to see what this host allows"}
)

// Context advises looking at a function's callers and callees.
func Context(function string) Step {
	return Step{OpContext, Arguments{Function: dwarf.Abbreviate(function)}, "to see where this function's time goes"}
}

// Trace advises timing a function, or one of the reader's choice if that is empty.
func Trace(function string) Step {
	s := Step{OpTrace, Arguments{Duration: measuring}, "to time each call"}
	if function != "" {
		s.Arguments.Functions = []string{dwarf.Abbreviate(function)}
	}
	return s
}

// TraceCallees is Trace with the calls that the function makes.
func TraceCallees(function string) Step {
	s := Trace(function)
	s.Arguments.Callees = true
	return s
}

// TraceArgs is Trace with the arguments of the slowest calls.
func TraceArgs(function string) Step {
	s := Trace(function)
	s.Arguments.Args = true
	return s
}

// Path advises finding the calls that lead from one function to another.
func Path(from, to string) Step {
	return Step{OpPath, Arguments{From: dwarf.Abbreviate(from), To: dwarf.Abbreviate(to)}, "to see how one calls the other"}
}

// CPUProfile advises exporting a function's CPU samples for pprof.
func CPUProfile(function string) Step {
	return Step{OpExport, Arguments{Format: "pprof", Type: "cpu", Focus: dwarf.Abbreviate(function)}, "to see which lines take the time"}
}

// Index advises indexing a binary, or one of the reader's choice if path is empty.
func Index(path string) Step {
	return Step{OpIndex, Arguments{Path: path}, "to store the binary's functions"}
}

// IndexSource is Index with the binary's source, in a directory of the reader's choice.
func IndexSource(path string) Step {
	return Step{OpIndex, Arguments{Path: path, Source: &struct{}{}}, "to store what the source adds"}
}

// About returns the step with a service as its subject, unless it has one or takes none.
func (s Step) About(service string) Step {
	switch a := &s.Arguments; {
	case s.Subject() != "" || s.Operation == OpServices || s.Operation == OpDoctor:
	case s.Operation == OpAttach || s.Operation == OpTrace:
		a.Target = service
	default:
		a.Service = service
	}
	return s
}

// Subject returns the service that the step names. Without one, it is about whatever
// its reader asked about.
func (s Step) Subject() string { return s.Arguments.Service + s.Arguments.Target }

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
