package dwarf

import (
	"fmt"
	"sync/atomic"
)

// DefaultBudget is the heap, in bytes, that native symbols and DWARF may hold.
const DefaultBudget = 1 << 30

// itemSize is what a line, range, file or scope is charged, spare capacity included.
const itemSize = 80

// Budget bounds what several binaries keep of their symbols and DWARF together.
// Past it, code goes without lines and inlined calls, and then without names.
type Budget struct {
	limit int64
	used  atomic.Int64
}

// NewBudget returns a budget of so many bytes.
func NewBudget(bytes int64) *Budget { return &Budget{limit: bytes} }

// spendOnNames takes n bytes, unless they are too many.
func (b *Budget) spendOnNames(n int) error { return b.spend(n, b.limit) }

// spendOnDWARF is spendOnNames, but leaves the last eighth of the budget for the
// names in libraries that are opened later.
func (b *Budget) spendOnDWARF(n int) error { return b.spend(n, b.limit-b.limit/8) }

func (b *Budget) spend(n int, limit int64) error {
	if b.used.Add(int64(n)) > limit {
		b.used.Add(-int64(n))
		return fmt.Errorf("%w: symbols and DWARF are limited to %d MiB of memory", ErrTooLarge, b.limit>>20)
	}
	return nil
}

// chargeItems charges the budget for n items of DWARF that will be kept.
func (b *Binary) chargeItems(n int) error { return b.budget.spendOnDWARF(n * itemSize) }
