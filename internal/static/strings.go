package static

import (
	"maps"
	"slices"
	"strings"

	"github.com/probe/probe/internal/disasm"
	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/static/dataflow"
)

// Strings returns whole string constants of a Go program, without indexing it: those
// that the code of its main module uses, and those in its initialised data. Go lays
// strings end to end, so only a pointer with a length tells where one begins and ends.
func Strings(bin *dwarf.Binary) (inCode, inData []string, err error) {
	if bin.Go == nil {
		return nil, nil, nil
	}
	own := Describe(bin).OwnPrefix
	code, data := map[string]bool{}, map[string]bool{}
	err = bin.Guard(func() error {
		flow, funcs := dataflow.New(bin), bin.Funcs()
		var body disasm.Body
		for i := range funcs {
			f := &funcs[i]
			if strings.HasPrefix(f.Name, "main.") || own != "" && strings.HasPrefix(f.Name, own) {
				_ = body.Decode(bin.Arch, bin.Code(f), f.Entry) // as much as decodes is scanned
				for _, literal := range flow.Scan(i, &body).Literals {
					code[literal.Text] = true
				}
			}
		}
		// Tables of routes, and gRPC's descriptions of services, are variables.
		for at, start := range bin.Pointers(bin.Layout().Data) {
			if length, _ := bin.Pointer(at + 8); length <= dataflow.MaxLiteral {
				data[dataflow.Text(bin.Bytes(start, int(length)))] = true
			}
		}
		return nil
	})
	bin.Release()
	delete(data, "")
	return slices.Collect(maps.Keys(code)), slices.Collect(maps.Keys(data)), err
}
