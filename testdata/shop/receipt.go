package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// mailDelay stands for the round trip to a mail server.
const mailDelay = 3 * time.Millisecond

// sendReceipt emails the customer a confirmation of a paid order.
func sendReceipt(o *order) {
	outbox.send(o.Email, renderReceipt(o))
}

// renderReceipt writes out what was bought and what it cost.
func renderReceipt(o *order) string {
	var text strings.Builder
	fmt.Fprintf(&text, "Thank you for order %d.\n\n", o.ID)
	for _, id := range slices.Sorted(maps.Keys(o.Items)) {
		p, _ := findProduct(id)
		fmt.Fprintf(&text, "%2d x %-24s %s\n", o.Items[id], p.Name, formatMoney(p.Cents))
	}
	fmt.Fprintf(&text, "\nPaid, with tax: %s\n", formatMoney(o.Cents))
	return text.String()
}

// formatMoney writes cents as dollars.
func formatMoney(cents int) string { return fmt.Sprintf("$%d.%02d", cents/100, cents%100) }

// mailer delivers email through a pool of workers, which are mostly idle.
type mailer struct {
	queue chan message
}

type message struct {
	to, body  string
	delivered chan struct{}
}

// newMailer starts a mailer's workers.
func newMailer(workers int) *mailer {
	m := &mailer{queue: make(chan message)}
	for range workers {
		go m.deliverQueued()
	}
	return m
}

// send returns once a worker has delivered the message.
func (m *mailer) send(to, body string) {
	delivered := make(chan struct{})
	m.queue <- message{to, body, delivered}
	<-delivered
}

// deliverQueued is a worker. No mail leaves the process.
func (m *mailer) deliverQueued() {
	for msg := range m.queue {
		time.Sleep(mailDelay)
		close(msg.delivered)
	}
}
