package dwarf

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// nativeNames is the state of naming native functions, which is put off until
// one is handed out: a profile needs a few dozen of a large library's names.
// Until then a Func has namePending set, and its Name is its symbol, if it has one.
type nativeNames struct {
	aliases map[string]Addr // further symbols of functions
	file    string          // what functions without a symbol are named after, if there are any

	done    atomic.Bool     // no name is pending
	mu      sync.Mutex      // guards the rest, and Func.Name and Func.namePending until done
	symbols map[Addr]string // of the functions whose names have been finished
}

func nativeFunc(symbol string, code Range) Func {
	name, fragment := cutCloneSuffixes(symbol)
	pending := symbol == "" || name != symbol || isMangled(name)
	return Func{Name: symbol, Entry: code.Start, End: code.End, Flags: FuncNative | FuncFragment.when(fragment), namePending: pending}
}

// finishName gives f its final name. The caller holds the lock.
func (b *Binary) finishName(f *Func) {
	if !f.namePending {
		return
	}
	if b.native.symbols == nil {
		b.native.symbols = map[Addr]string{}
	}
	b.native.symbols[f.Entry] = f.Name
	if f.Name == "" {
		offset, _ := b.Offset(f.Entry)
		f.Name = fmt.Sprintf("%s+%#x", b.native.file, offset)
	} else {
		f.Name = b.publicName(f.Name)
	}
	f.namePending = false
}

// publicName is NativeName, but prefers a public alias: __libc_free.part.0 is called
// free, because __libc_free is. The caller holds the lock.
func (b *Binary) publicName(symbol string) string {
	symbol, _ = cutCloneSuffixes(symbol)
	if entry, ok := b.native.aliases[symbol]; ok && !isMangled(symbol) {
		// An unrelated name shares the address only because the code is the same.
		if f := b.findFunc(entry); !f.namePending && strings.Contains(symbol, strings.TrimLeft(f.Name, "_")) {
			return f.Name
		}
	}
	return NativeName(symbol)
}

// finishNames finishes the names of the functions whose symbols contain part.
func (b *Binary) finishNames(part string) {
	if b.native.done.Load() {
		return
	}
	b.native.mu.Lock()
	defer b.native.mu.Unlock()
	for i := range b.funcs {
		if f := &b.funcs[i]; f.namePending && strings.Contains(f.Name, part) {
			b.finishName(f)
		}
	}
	if part == "" {
		b.native.done.Store(true)
	}
}

// literalPart returns a part of a function's name that its symbol must contain, so
// that a lookup needs to demangle only the symbols that do.
func literalPart(name string) string {
	last := name[strings.LastIndexByte(name, ':')+1:]
	special := func(r rune) bool {
		return r != '_' && r != '.' && (r < '0' || r > '9') && (r|0x20 < 'a' || r|0x20 > 'z')
	}
	// Mangling abbreviates some classes of std, and so their constructors. An
	// operator or a thunk can end in a built-in type.
	if strings.ContainsFunc(last, special) || strings.HasPrefix(name, "std::") || strings.Contains(name, " ") {
		return ""
	}
	return strings.TrimLeft(last, "_")
}

// SymbolName returns the name that the linker knows f by, which tells overloads
// and a compiler's copies apart. It is empty for a function that only the
// call-frame tables know of.
func (b *Binary) SymbolName(f *Func) string {
	b.native.mu.Lock()
	defer b.native.mu.Unlock()
	if symbol, ok := b.native.symbols[f.Entry]; ok {
		return symbol
	}
	return f.Name
}

// lookupSymbol returns the functions that have a symbol which is not their name.
func (b *Binary) lookupSymbol(symbol string) []*Func {
	if entry, ok := b.native.aliases[symbol]; ok {
		return []*Func{b.FuncAt(entry)}
	}
	if !nativeFunc(symbol, Range{}).namePending || symbol == "" {
		return nil
	}
	b.native.mu.Lock()
	name := b.publicName(symbol)
	b.native.mu.Unlock()
	return slices.DeleteFunc(b.named(name), func(f *Func) bool { return b.SymbolName(f) != symbol })
}
