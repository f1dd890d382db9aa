package inventory

import (
	"context"
	"fmt"
	"time"

	"example.com/faults/fault"
)

// Hotels reads rooms from a database.
type Hotels struct{ primary, standby *pool }

type pool struct{ slots chan struct{} }

// NewHotels returns Hotels with its connections idle.
func NewHotels() *Hotels {
	return &Hotels{&pool{make(chan struct{}, 64)}, &pool{make(chan struct{}, 2)}}
}

// Vacancies returns how many rooms are free.
func (h *Hotels) Vacancies(ctx context.Context) (rooms int, err error) {
	err = fault.Pick(fault.Pool, h.primary, h.standby).within(ctx, func() { rooms = fullTableScan() })
	return rooms, err
}

func fullTableScan() int {
	time.Sleep(45 * time.Millisecond)
	return 12
}

func (p *pool) within(ctx context.Context, work func()) error {
	if err := p.take(ctx); err != nil {
		return err
	}
	defer func() { <-p.slots }()
	work()
	return nil
}

func (p *pool) take(ctx context.Context) error {
	select {
	case p.slots <- struct{}{}:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("no connection: %w", ctx.Err())
	}
}
