// Package booking sells tickets.
package booking

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"example.com/faults/fault"
)

// Service makes bookings.
type Service struct{ steps []step }

type step interface {
	apply(ctx context.Context) error
}

// NewService returns a Service whose remote dependencies are at a URL.
func NewService(upstream string) *Service {
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}}
	return &Service{steps: []step{&screening{client, upstream}, &payment{acquirer{client, upstream}}}}
}

// Create books a ticket.
func (s *Service) Create(ctx context.Context) error {
	slowPath()
	for i, step := range s.steps {
		if err := step.apply(ctx); err != nil {
			return fmt.Errorf("step %d: %w", i, err)
		}
	}
	return nil
}

// Preview returns what a booking would cost.
func (s *Service) Preview() int { return priceAllFares() }

func priceAllFares() int {
	time.Sleep(320 * time.Millisecond)
	return 129
}

func slowPath() { time.Sleep(3 * time.Millisecond) }

type screening struct {
	client *http.Client
	url    string
}

func (s *screening) apply(context.Context) error {
	reply, err := s.client.Get(s.url + "/v1/risk")
	if err != nil {
		return fmt.Errorf("screening: %w", err)
	}
	return reply.Body.Close()
}

type payment struct{ acquirer acquirer }

func (p *payment) apply(ctx context.Context) error {
	return retryWithBackoff(func() error { return p.acquirer.capture(ctx) })
}

func retryWithBackoff(attempt func() error) (err error) {
	for pause := 10 * time.Millisecond; pause < 50*time.Millisecond; pause *= 2 {
		if err = attempt(); err == nil {
			break
		}
		time.Sleep(pause)
	}
	return err
}

type acquirer struct {
	client *http.Client
	url    string
}

func (a *acquirer) capture(ctx context.Context) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, a.url+fault.Pick(fault.Dependency, "/v1/charges", "/v2/charges"), nil)
	if err != nil {
		return err
	}
	reply, err := a.client.Do(request)
	if err != nil {
		return fmt.Errorf("capturing: %w", err)
	}
	return reply.Body.Close()
}
