package bpf

import (
	"encoding/binary"
	"testing"
)

// btfOf returns BTF with the given type section.
func btfOf(words ...uint32) []byte {
	const names = "\x00task_struct\x00pid\x00"
	size := uint32(4 * len(words))
	raw, _ := binary.Append(nil, binary.NativeEndian, append([]uint32{0x1eb9f, 24, 0, size, size, uint32(len(names))}, words...))
	return append(raw, names...)
}

func FuzzScanBTF(f *testing.F) {
	const task, pid, oneMember, twoMembers = 1, 13, btfStruct<<24 | 1, btfStruct<<24 | 2
	nested := btfOf(task, oneMember, 16, 0, 2, 64, 0, oneMember, 8, pid, 0, 32)
	if types, err := scanBTF(nested); err != nil {
		f.Fatal(err)
	} else if offset, _ := types.offset("task_struct.pid"); offset != 12 {
		f.Fatalf("the seed has pid at %d, want 12", offset)
	}
	f.Add(nested)
	// Two structs that hold each other, and a chain in which each holds the next twice.
	f.Add(btfOf(task, oneMember, 8, 0, 2, 0, 0, oneMember, 8, 0, 1, 0))
	var chain []uint32
	for id := uint32(1); id < 64; id++ {
		chain = append(chain, task, twoMembers, 8, 0, id+1, 0, 0, id+1, 0)
	}
	f.Add(btfOf(chain...))
	f.Fuzz(func(t *testing.T, raw []byte) {
		types, err := scanBTF(raw)
		if err != nil {
			return
		}
		if len(types.records) > 1+len(raw)/btfHead {
			t.Fatalf("%d types in %d bytes", len(types.records), len(raw))
		}
		types.size("task_struct")
		types.offset("task_struct.pid")
		types.offset("task_struct.pid.pid")
	})
}
