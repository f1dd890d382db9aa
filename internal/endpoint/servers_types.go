package endpoint

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/probe/probe/bpf"
	"github.com/probe/probe/internal/dwarf"
)

// maxOffset keeps a field behind a nil pointer within the unmapped first pages.
const maxOffset = 4096

// writer is one server's implementation of http.ResponseWriter.
type writer struct {
	*dwarf.Type
	writerKind
	itab dwarf.Addr
}

// serverTypes are the runtime type descriptors from which every needed field can be reached. Each
// type is used through an interface, so an itab leads to it even in a stripped binary.
type serverTypes struct {
	bin                   *dwarf.Binary
	writers               []writer
	grpcServer, grpcError *dwarf.Type // nil if absent
}

func findTypes(bin *dwarf.Binary) serverTypes {
	found := serverTypes{bin: bin}
	for _, itab := range bin.Itabs() {
		t, err := bin.Type(itab.Type)
		if err != nil {
			continue
		}
		addWriter := func(t *dwarf.Type, kind writerKind) {
			if face, err := bin.Type(itab.Interface); err == nil && face.Name == "http.ResponseWriter" && face.Package() == "net/http" {
				found.writers = append(found.writers, writer{t, kind, itab.Addr})
			}
		}
		switch pkg, name := declaration(t); pkg + "." + name {
		case "net/http.*response":
			addWriter(t, http1Writer)
		case "net/http.*http2responseWriter":
			addWriter(t, bundledWriter)
		case externalHTTP2 + ".*responseWriter":
			addWriter(t, externalWriter)
		case "net/http.http2ResponseWriter":
			// An interface holds a struct of one pointer as that pointer.
			if _, inner, err := found.follow(t, "ResponseWriter"); err == nil && t.Size == inner.Size {
				addWriter(inner, internalWriter)
			}
		case grpcTransport + ".*http2Server":
			found.grpcServer = t
		case "google.golang.org/grpc/internal/status.*Error":
			found.grpcError = t
		}
	}
	return found
}

// declaration returns a type's import path, and its name with any star.
func declaration(t *dwarf.Type) (pkg, name string) {
	_, name, _ = strings.Cut(t.Name, ".")
	if t.Kind != reflect.Pointer {
		return t.Package(), name
	}
	if elem, err := t.Elem(); err == nil {
		pkg = elem.Package()
	}
	return pkg, "*" + name
}

// follow takes a pointer to a struct and some dotted paths. It returns the way to the first of those
// fields that exists, and that field's type.
func (s serverTypes) follow(t *dwarf.Type, paths ...string) (steps bpf.RequestsFieldPath, end *dwarf.Type, err error) {
	if t == nil {
		return steps, nil, errors.New("its types are not those of a release that probe knows")
	}
	for _, path := range paths {
		if steps, end, err = s.followOne(t, path); err == nil {
			return steps, end, nil
		}
	}
	return bpf.RequestsFieldPath{}, nil, fmt.Errorf("%s is not laid out as in a release that probe knows: %w", t.Name, err)
}

// grpcStream returns the type of the streams of grpc-go's server.
func (s serverTypes) grpcStream() (*dwarf.Type, error) {
	_, streams, err := s.follow(s.grpcServer, "activeStreams")
	if err != nil {
		return nil, err
	}
	return streams.Elem()
}

func (s serverTypes) followOne(t *dwarf.Type, path string) (steps bpf.RequestsFieldPath, _ *dwarf.Type, err error) {
	for name := range strings.SplitSeq(path, ".") {
		if t.Kind == reflect.Pointer || steps.Steps == 0 {
			steps.Steps++
		}
		if t.Kind == reflect.Pointer {
			if t, err = t.Elem(); err != nil {
				return steps, nil, err
			}
		}
		fields, err := t.Fields()
		if err != nil {
			return steps, nil, err
		}
		i := slices.IndexFunc(fields, func(f dwarf.Field) bool { return f.Name == name })
		if i < 0 {
			return steps, nil, fmt.Errorf("%s has no field %s", t.Name, name)
		}
		if int(steps.Steps) > len(steps.Offsets) || fields[i].Offset >= maxOffset-uint64(steps.Offsets[steps.Steps-1]) {
			return steps, nil, fmt.Errorf("%s lies too deep", path)
		}
		steps.Offsets[steps.Steps-1] += uint16(fields[i].Offset)
		if t, err = s.bin.Type(fields[i].Type); err != nil {
			return steps, nil, err
		}
	}
	return steps, t, nil
}
