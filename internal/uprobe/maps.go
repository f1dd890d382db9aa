package uprobe

import (
	"errors"
	"fmt"

	"github.com/cilium/ebpf"
)

func fill[K comparable, V any](m *ebpf.Map, entries map[K]V) error {
	for key, value := range entries {
		if err := m.Put(key, value); err != nil {
			return fmt.Errorf("filling %v: %w", m, err)
		}
	}
	return nil
}

// forEachEntry calls visit for each entry of a hash map, which may be changing.
func forEachEntry[K, V any](m *ebpf.Map, visit func(*K, *V)) error {
	batch := min(m.MaxEntries(), max(64<<10/m.ValueSize(), 32))
	keys, values := make([]K, batch), make([]V, batch)
	for cursor := new(ebpf.MapBatchCursor); ; {
		n, err := m.BatchLookup(cursor, keys, values, nil)
		for i := range n {
			visit(&keys[i], &values[i])
		}
		if errors.Is(err, ebpf.ErrKeyNotExist) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("reading %v: %w", m, err)
		}
	}
}
