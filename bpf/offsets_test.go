package bpf

import (
	"os"
	"strings"
	"testing"

	"github.com/cilium/ebpf/btf"

	"github.com/probe/probe/internal/fixture"
)

func libraryOffset(typ btf.Type, path []string) (uint32, bool) {
	if len(path) == 0 {
		return 0, true
	}
	var members []btf.Member
	switch typ := typ.(type) {
	case *btf.Struct:
		members = typ.Members
	case *btf.Union:
		members = typ.Members
	}
	for _, m := range members {
		rest := path
		if m.Name == path[0] {
			rest = path[1:]
		} else if m.Name != "" {
			continue
		}
		if offset, ok := libraryOffset(m.Type, rest); ok {
			return m.Offset.Bytes() + offset, true
		}
	}
	return 0, false
}

func TestKernelOffsetsMatchTheLibrarys(t *testing.T) {
	fixture.NeedKernel(t)
	offsets, err := kernelOffsets()
	if err != nil {
		t.Fatal(err)
	}
	spec, err := btf.LoadKernelSpec()
	if err != nil {
		t.Fatal(err)
	}
	for _, field := range wantedFields(&offsets) {
		var want []uint32
		for _, dotted := range field.paths {
			path := strings.Split(dotted, ".")
			var structure *btf.Struct
			if err := spec.TypeByName(path[0], &structure); err != nil {
				t.Fatal(err)
			}
			if offset, ok := libraryOffset(structure, path[1:]); ok {
				want = append(want, offset)
			}
		}
		if len(want) != 1 || *field.offset != want[0] {
			t.Errorf("%s is at %d, but the library says %d", field.paths, *field.offset, want)
		}
	}
}

func TestTruncatedBTFFindsNothingWrong(t *testing.T) {
	fixture.NeedKernel(t)
	raw, err := os.ReadFile(BTFPath)
	if err != nil {
		t.Fatal(err)
	}
	// The names come last, so none of these prefixes has them.
	for size := 0; size < len(raw)/4; size = size*3 + 7 {
		if types, err := scanBTF(raw[:size]); err == nil {
			if offset, found := types.offset("task_struct.pid"); found {
				t.Errorf("the first %d bytes give offset %d", size, offset)
			}
		}
	}
}
