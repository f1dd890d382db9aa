// Package billing deals with money after the sale.
package billing

import (
	"errors"
	"fmt"
	"time"

	"example.com/faults/fault"
)

// Invoices renders invoices.
type Invoices struct{ rates rateSource }

type rateSource interface {
	rate(day int) (float64, error)
}

// NewInvoices returns Invoices with the central bank's rates.
func NewInvoices() *Invoices { return &Invoices{&archive{}} }

// Render returns the text of an invoice.
func (v *Invoices) Render(id int) (string, error) {
	time.Sleep(45 * time.Millisecond)
	logo, err := customLogo(id)
	if err != nil {
		logo = "plain"
	}
	total, err := v.total(id)
	if err != nil {
		return "", fmt.Errorf("invoice %d: %w", id, err)
	}
	return fmt.Sprintf("%s: %.2f", logo, total), nil
}

// customLogo fails for half of all invoices, which does them no harm.
func customLogo(id int) (string, error) {
	if id%2 == 0 {
		return "", fmt.Errorf("customer %s has no logo", fmt.Sprint(id))
	}
	return "custom", nil
}

func (v *Invoices) total(id int) (float64, error) {
	rate, err := v.rates.rate(id)
	if err != nil {
		return 0, fmt.Errorf("converting the total: %w", err)
	}
	return 129 * rate, nil
}

type archive struct{}

func (a *archive) rate(day int) (float64, error) {
	record, err := a.segment(day)
	if err != nil {
		return 0, fmt.Errorf("rate of day %d: %w", day, err)
	}
	return float64(record[0]) / 100, nil
}

func (a *archive) segment(day int) ([]byte, error) {
	block := []byte{108, 7, 115}
	if fault.On(fault.WrappedError) && day%3 == 0 {
		block[1]++
	}
	record, err := unseal(block)
	if err != nil {
		return nil, fmt.Errorf("segment %d: %w", day/30, err)
	}
	return record, nil
}

type sumError struct{ got, want byte }

func (e *sumError) Error() string { return fmt.Sprintf("the sum is %d, not %d", e.got, e.want) }

func unseal(block []byte) ([]byte, error) {
	if len(block) < 2 {
		return nil, fmt.Errorf("a block of %d bytes is too short", len(block))
	}
	record, want := block[:len(block)-1], block[len(block)-1]
	var sum byte
	for _, b := range record {
		sum += b
	}
	if sum != want {
		return nil, &sumError{sum, want}
	}
	return record, nil
}

var errPurged = errors.New("the record was purged")

// FromMainframe returns an old invoice. It has always failed for two in five.
func FromMainframe(id int) (string, error) {
	time.Sleep(60 * time.Millisecond)
	if id%5 < 2 {
		return "", fmt.Errorf("invoice %d: %w", id, errPurged)
	}
	return fmt.Sprint("invoice ", id), nil
}
