// Command checkout is the second of three services. It spends most of its time
// waiting for payment.
package main

import (
	"context"
	"flag"
	"fmt"
	"net/http"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"example.com/fleet/service"
)

var (
	paymentURL = flag.String("payment", "", "the URL of payment")
	stockURL   = flag.String("stock", "", "the URL of frontend, which knows the stock")
)

type shop struct {
	*service.Service
	payments *paymentClient
}

type paymentClient struct {
	service *service.Service
	url     string
}

func main() {
	s := &shop{Service: service.New("checkout")}
	s.payments = &paymentClient{s.Service, *paymentURL}
	s.Mux.Handle("POST /api/checkout", service.Traced(s.checkout))
	s.Run(nil)
}

func (s *shop) checkout(w http.ResponseWriter, r *http.Request) {
	total := priceCart()
	// An order is taken even if the stock is not known.
	_ = s.checkStock(r.Context(), "teapot")
	if err := s.payments.charge(r.Context()); err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	fmt.Fprintln(w, total)
}

//go:noinline
func priceCart() uint64 { return service.Work(500) }

//go:noinline
func (s *shop) checkStock(ctx context.Context, item string) error {
	return s.Call(ctx, "GET", *stockURL+"/stock/"+item)
}

//go:noinline
func (c *paymentClient) charge(ctx context.Context) error {
	ctx, span := otel.Tracer("checkout").Start(ctx, "charge",
		trace.WithAttributes(attribute.String("code.function.name", "main.(*paymentClient).charge")))
	defer span.End()
	return c.service.Call(ctx, "POST", c.url+"/charge")
}
