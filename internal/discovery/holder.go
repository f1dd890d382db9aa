package discovery

import (
	"slices"
	"strings"

	"github.com/probe/probe/internal/callgraph"
	"github.com/probe/probe/internal/dwarf"
)

// minHeld is the part of the time for which a function must be at work to explain
// a queue at its lock.
const minHeld = 0.2

// LockHolder returns the function that most likely holds the lock at which waiter
// queues, or "". A Go mutex does not record its holder. So this is the function
// that takes a lock and is at work most of the time, among those nearest to the
// waiter: methods of its type, or else its package's.
func (g *Graph) LockHolder(waiter string) string {
	near := dwarf.ParseName(waiter)
	distance := func(function string) int {
		switch name := dwarf.ParseName(function); {
		case name.Package != near.Package:
			return 2
		case name.Receiver != near.Receiver:
			return 1
		}
		return 0
	}
	ids, locks := g.frameFunctions(), map[int32]bool{}
	for _, id := range ids {
		if _, known := locks[id]; !known && id >= 0 && g.isOwn(id) {
			locks[id] = slices.ContainsFunc(g.from(id), func(l Link) bool { return takesLock(g.Functions[l.To].Name) })
		}
	}
	held := [2]map[string]int64{{}, {}}
	for _, s := range g.profile.Samples {
		if s.Kind != callgraph.Wall || s.State == callgraph.Cond {
			continue
		}
		var lockers []string
		for _, frame := range g.profile.Stacks[s.Stack] {
			if name := g.profile.Frames[frame].Function; locks[ids[frame]] && !slices.Contains(lockers, name) {
				lockers = append(lockers, name)
			}
		}
		if s.State == callgraph.Mutex && len(lockers) > 0 {
			lockers = lockers[:len(lockers)-1] // it has yet to get its lock
		}
		for _, name := range lockers {
			if d := distance(name); d < len(held) {
				held[d][name] += s.Nanos.Total()
			}
		}
	}
	for _, times := range held {
		if name := heaviest(times); float64(times[name]) >= minHeld*float64(g.profile.Measured) {
			return name
		}
	}
	return ""
}

func takesLock(function string) bool {
	return strings.HasPrefix(function, "sync.(*") && strings.HasSuffix(function, "Lock")
}
