package search

import (
	"cmp"
	"slices"
	"sort"
	"strings"

	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/static"
)

// fold returns, for each function, the one that stands for it in results:
// itself, a closure's parent, or a generic's chosen instantiation. It is -1
// for the compiler's wrappers, and its functions that compare and hash types.
func fold(functions []static.Function, names []dwarf.Name) []int32 {
	heads := make([]int32, len(functions))
	generics := map[dwarf.Name]int32{}
	declared := map[string][]int32{} // by file
	for i, f := range functions {
		heads[i] = int32(i)
		if f.Flags&static.Wrapper != 0 || strings.HasPrefix(f.Name, "type:") || strings.HasPrefix(f.Name, "type..") {
			heads[i] = -1
			continue
		}
		if names[i].Closure == "" {
			declared[f.File] = append(declared[f.File], int32(i))
		}
		if names[i].Generic {
			// One with a body of its own can be probed.
			if chosen, ok := generics[names[i]]; !ok || functions[chosen].Offset == 0 && f.Offset != 0 {
				generics[names[i]] = int32(i)
			}
		}
	}
	for _, inFile := range declared {
		slices.SortStableFunc(inFile, func(a, b int32) int { return cmp.Compare(functions[a].Line, functions[b].Line) })
	}
	for i := range functions {
		if heads[i] < 0 {
			continue
		}
		if names[i].Closure != "" {
			heads[i] = parent(functions, names, declared[functions[i].File], int32(i))
		}
		if name := names[heads[i]]; name.Generic {
			heads[i] = generics[name]
		}
	}
	return heads
}

// parent returns the function in which a closure is written, or else the
// closure. It goes by place, because a closure of an inlined function is named
// after that function's caller too. inFile is sorted by line.
//
// A closure in a package's variable has no parent worth finding, and stays.
func parent(functions []static.Function, names []dwarf.Name, inFile []int32, closure int32) int32 {
	f := functions[closure]
	after := sort.Search(len(inFile), func(i int) bool { return functions[inFile[i]].Line > f.Line })
	// A function that exists only inlined may be placed at a later line than its first.
	for _, i := range [...]int{after - 1, after} {
		if i < 0 || i >= len(inFile) {
			continue
		}
		base := names[inFile[i]].Base
		if base == "init" {
			continue
		}
		if plain := dwarf.WithoutBrackets(f.Name); strings.Contains(plain, "."+base+".") || strings.Contains(plain, "."+base+"-") {
			return inFile[i]
		}
	}
	return closure
}

// groups lists values by a small key, in the order in which they were given.
type groups struct{ starts, values []int32 }

// groupBy groups the numbers below n by key, which is below keys, or negative
// for a number to leave out.
func groupBy(n, keys int, key func(int) int32) groups {
	starts := make([]int32, keys+2)
	for i := range n {
		if k := key(i); k >= 0 {
			starts[k+2]++
		}
	}
	for k := 2; k < len(starts); k++ {
		starts[k] += starts[k-1]
	}
	values := make([]int32, starts[keys+1])
	for i := range n {
		if k := key(i); k >= 0 {
			values[starts[k+1]] = int32(i)
			starts[k+1]++
		}
	}
	return groups{starts, values}
}

func (g groups) of(key int32) []int32 { return g.values[g.starts[key]:g.starts[key+1]] }
