package endpoint

import (
	"fmt"
	"strings"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/dwarf"
)

// headerPaths lead from a writer to the headers and trailers that its handler set.
var headerPaths = []string{"handlerHeader", "rws.handlerHeader"}

// findHeaderLayout tells bpf/requests_headers.h how to search an http.Header.
func (s *servers) findHeaderLayout() error {
	for _, w := range s.types.writers {
		_, header, err := s.types.follow(w.Type, headerPaths...)
		if err != nil {
			return err
		}
		// In a map's descriptor, the types of its key and value precede that of a group.
		const mapGroup = 64
		at, _ := s.image.Pointer(header.Addr + mapGroup)
		group, err := s.image.Type(at)
		if err != nil {
			return err
		}
		if s.headers, err = layoutOf(group); err != nil {
			return err
		}
	}
	return nil
}

// layoutOf recognises the three ways in which Go has laid out a map's group: eight string keys and
// their slices, after eight bytes that say which slots are in use.
func layoutOf(group *dwarf.Type) (bpf.RequestsMapLayout, error) {
	const control, slots, key, value = 8, 8, 16, 24
	fields, err := group.Fields()
	if err != nil {
		return bpf.RequestsMapLayout{}, err
	}
	var names []string
	for _, f := range fields {
		names = append(names, f.Name)
	}
	layout := bpf.RequestsMapLayout{GroupSize: control + slots*(key+value), Keys: control, KeyStride: key, Values: control + slots*key, ValueStride: value}
	switch strings.Join(names, " ") {
	case "topbits keys elems overflow": // up to Go 1.23
		layout.Overflow, layout.GroupSize = layout.GroupSize, layout.GroupSize+8
	case "ctrl slots":
		layout.KeyStride, layout.Values, layout.ValueStride = key+value, control+key, key+value
	case "ctrl keys elems": // with GOEXPERIMENT=mapsplitgroup
	default:
		layout.GroupSize = 0
	}
	if uint64(layout.GroupSize) != group.Size || group.Size == 0 {
		return bpf.RequestsMapLayout{}, fmt.Errorf("maps are not laid out as in a release that probe knows: a group has %d bytes", group.Size)
	}
	return layout, nil
}
