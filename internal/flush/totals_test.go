package flush

import (
	"runtime"
	"strings"
	"testing"
	"unsafe"
	"weak"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/store"
)

func TestTotalsKeepNoTableOfNames(t *testing.T) {
	var counted Totals
	names := strings.Repeat("main.serve", 100_000)
	table := weak.Make(unsafe.StringData(names))
	counted.Add(&store.Measurement{Service: "shop"}, &store.Period{Timings: []callgraph.Timing{{Function: names[:10]}}})
	runtime.GC()
	if table.Value() != nil {
		t.Error("one function's series keeps all the names")
	}
	if counted.services["shop"].functions[seriesKey{name: "main.serve"}].Name == "" {
		t.Error("the function has no series")
	}
}
