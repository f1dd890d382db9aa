// Shop is a small web shop whose checkout is slow, because it waits for a
// payment provider. A CPU profile cannot show that.
//
// The provider and the load generator run as child processes, so that a
// profile of the shop holds the shop alone.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"example.com/shop/inventory"
	"example.com/shop/payment"
)

const maxClients = 1000

var (
	addr     = flag.String("addr", "127.0.0.1:0", "loopback address to listen on")
	clients  = flag.Int("load", 0, "number of simulated customers")
	lifetime = flag.Duration("for", 2*time.Minute, "how long to run")
	role     = flag.String("role", "shop", "part to play: shop, or provider or load for its children")
)

// The services that the handlers share.
var (
	warehouse *inventory.Warehouse
	gateway   payment.Gateway
	outbox    *mailer
)

func main() {
	log.SetFlags(0)
	log.SetPrefix("shop: ")
	flag.Parse()
	if err := checkFlags(); err != nil {
		log.Print(err)
		os.Exit(2)
	}
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

// checkFlags refuses settings that would open the shop to other machines or
// swamp this one.
func checkFlags() error {
	host, _, err := net.SplitHostPort(*addr)
	switch {
	case err != nil || host != "localhost" && !net.ParseIP(host).IsLoopback():
		return fmt.Errorf("-addr %q is not a loopback address; try 127.0.0.1:8080", *addr)
	case *clients < 0 || *clients > maxClients:
		return fmt.Errorf("-load %d is not between 0 and %d", *clients, maxClients)
	case *lifetime <= 0:
		return fmt.Errorf("-for %s is not a positive duration; try 2m", *lifetime)
	}
	return nil
}

// run plays this process's part until time is up or a signal arrives.
func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, *lifetime)
	defer cancel()

	if *role != "shop" {
		renameProcess("shop-" + *role)
	}
	switch *role {
	case "shop":
		return runShop(ctx)
	case "provider":
		go watchParent(cancel)
		return runProvider(ctx)
	case "load":
		go watchParent(cancel)
		generateLoad(ctx, "http://"+*addr, *clients)
		return nil
	}
	return fmt.Errorf("-role %q is not shop, provider or load", *role)
}

// runShop starts the shop's services and serves its API.
func runShop(ctx context.Context) error {
	listener, err := net.Listen("tcp", *addr)
	if err != nil {
		return err
	}
	provider, err := startChild("provider")
	if err != nil {
		return err
	}
	defer provider.stop()
	providerAddr, err := provider.awaitAddress()
	if err != nil {
		return err
	}

	warehouse = inventory.NewWarehouse(productIDs())
	gateway = payment.NewHTTPGateway("http://" + providerAddr)
	outbox = newMailer(4)
	go warehouse.RestockEvery(ctx, time.Second)

	if *clients > 0 {
		load, err := startChild("load", "-addr", listener.Addr().String(), "-load", fmt.Sprint(*clients))
		if err != nil {
			return err
		}
		defer load.stop()
	}
	return serve(ctx, listener, routes())
}

// serve announces the listener's address and answers requests until ctx ends.
func serve(ctx context.Context, listener net.Listener, handler http.Handler) error {
	server := &http.Server{Handler: handler, ReadHeaderTimeout: 5 * time.Second}
	context.AfterFunc(ctx, func() { server.Close() })
	fmt.Println(announcement + listener.Addr().String())
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
