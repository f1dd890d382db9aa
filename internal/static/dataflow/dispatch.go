package dataflow

import (
	"slices"

	"github.com/probe/probe/internal/dwarf"
)

// A dispatchTable finds the code behind the methods of interfaces.
type dispatchTable struct {
	p          *Program
	itabs      map[dwarf.Addr]dwarf.Itab
	itabsOf    map[dwarf.Addr][]dwarf.Addr // by interface
	interfaces []dwarf.Addr                // those with itabs, in the order of the file
	// asserted has the interfaces that code converts to at run time. The runtime then
	// makes an itab, from the method table of any type that fits.
	asserted map[dwarf.Addr]bool

	names     map[string]int32
	tables    [][]tableEntry
	callable  map[int32][]int32 // by name, the tables that have code for it
	methodsOf map[dwarf.Addr][]dwarf.Method
	resolved  map[slotKey][]int32
}

type tableEntry struct {
	name, function int32  // function is -1 if the linker dropped the code
	funcType       uint32 // the low half of its address, or 0
}

// A slotKey is a method of an interface.
type slotKey struct {
	descriptor dwarf.Addr
	slot       int
}

func newDispatchTable(p *Program) *dispatchTable {
	d := &dispatchTable{
		p: p, itabs: map[dwarf.Addr]dwarf.Itab{}, itabsOf: map[dwarf.Addr][]dwarf.Addr{}, asserted: map[dwarf.Addr]bool{},
		names: map[string]int32{}, callable: map[int32][]int32{},
		methodsOf: map[dwarf.Addr][]dwarf.Method{}, resolved: map[slotKey][]int32{},
	}
	for _, itab := range p.bin.Itabs() {
		if d.itabsOf[itab.Interface] == nil {
			d.interfaces = append(d.interfaces, itab.Interface)
		}
		d.itabs[itab.Addr] = itab
		d.itabsOf[itab.Interface] = append(d.itabsOf[itab.Interface], itab.Addr)
	}
	return d
}

// method returns the function at an address, unless it is the stub that the linker
// puts in place of a method that it has dropped.
func (d *dispatchTable) method(code dwarf.Addr) (int32, bool) {
	function, ok := d.p.FuncAt(code)
	return function, ok && d.p.funcs[function].Name != "runtime.unreachableMethod"
}

// addType adds a type's method table.
func (d *dispatchTable) addType(methods []dwarf.Method) {
	if !slices.ContainsFunc(methods, func(m dwarf.Method) bool { return m.Code != 0 }) {
		return
	}
	table := make([]tableEntry, len(methods))
	for i, m := range methods {
		name, ok := d.names[m.Name]
		if !ok {
			name = int32(len(d.names))
			d.names[m.Name] = name
		}
		table[i] = tableEntry{name, -1, uint32(m.Type)}
		if function, ok := d.method(m.Code); ok {
			table[i].function = function
			d.callable[name] = append(d.callable[name], int32(len(d.tables)))
		}
	}
	slices.SortFunc(table, func(a, b tableEntry) int { return int(a.name - b.name) })
	d.tables = append(d.tables, table)
}

func (d *dispatchTable) methods(descriptor dwarf.Addr) []dwarf.Method {
	methods, ok := d.methodsOf[descriptor]
	if !ok {
		if t, err := d.p.bin.Type(descriptor); err == nil {
			methods = t.InterfaceMethods()
		}
		d.methodsOf[descriptor] = methods
	}
	return methods
}

// signature returns that of a method, or nil if the interface has no such slot.
func (d *dispatchTable) signature(key slotKey) *signature {
	if methods := d.methods(key.descriptor); key.slot < len(methods) {
		return d.p.types.signature(methods[key.slot].Type)
	}
	return nil
}

// implementations returns the functions that a method can be. The list is shared.
func (d *dispatchTable) implementations(key slotKey) []int32 {
	functions, ok := d.resolved[key]
	methods := d.methods(key.descriptor)
	if ok || key.slot >= len(methods) {
		return functions
	}
	for _, a := range d.itabsOf[key.descriptor] {
		if function, ok := d.method(d.itabs[a].Methods[key.slot]); ok {
			functions = append(functions, function)
		}
	}
	// Generic code and reflection also make itabs, and do not name the interface.
	if name, ok := d.names[methods[key.slot].Name]; ok && (d.asserted[key.descriptor] || len(functions) == 0) {
		for _, i := range d.callable[name] {
			table := d.tables[i]
			if !slices.ContainsFunc(methods, func(m dwarf.Method) bool { return d.lookup(table, m) == nil }) {
				functions = append(functions, d.lookup(table, methods[key.slot]).function)
			}
		}
	}
	slices.Sort(functions)
	functions = slices.DeleteFunc(slices.Compact(functions), func(f int32) bool { return f < 0 })
	d.resolved[key] = functions
	return functions
}

func (d *dispatchTable) lookup(table []tableEntry, m dwarf.Method) *tableEntry {
	name, known := d.names[m.Name]
	i, ok := slices.BinarySearchFunc(table, name, func(e tableEntry, name int32) int { return int(e.name - name) })
	if !known || !ok || table[i].funcType != 0 && table[i].funcType != uint32(m.Type) {
		return nil
	}
	return &table[i]
}
