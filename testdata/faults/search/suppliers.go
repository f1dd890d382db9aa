package search

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/faults/fault"
)

type supplier interface {
	offer(ctx context.Context) (int, error)
}

// The airlines together take longer than any other supplier, but side by side.
var suppliers = []supplier{&airline{1}, &airline{2}, &airline{3}, &railway{}, &airline{4}, &airline{5}, &slowFerry{}}

// Cheapest asks every supplier at once, and returns the best price.
func Cheapest(ctx context.Context) (int, error) {
	prices := make([]int, len(suppliers))
	group, ctx := errgroup.WithContext(ctx)
	for i, s := range suppliers {
		group.Go(func() (err error) {
			prices[i], err = s.offer(ctx)
			return err
		})
	}
	err := group.Wait()
	return slices.Min(prices), err
}

type airline struct{ id int }

func (a *airline) offer(ctx context.Context) (int, error) {
	time.Sleep(60 * time.Millisecond)
	return 100 + a.id, ctx.Err()
}

type slowFerry struct{}

func (*slowFerry) offer(ctx context.Context) (int, error) {
	time.Sleep(20 * time.Millisecond)
	return 140, ctx.Err()
}

type railway struct{}

func (r *railway) offer(ctx context.Context) (int, error) {
	time.Sleep(15 * time.Millisecond)
	return 20 * r.connections(), ctx.Err()
}

func (*railway) connections() int {
	time.Sleep(fault.Pick(fault.ErrGroup, 20*time.Millisecond, 150*time.Millisecond))
	return 4
}
