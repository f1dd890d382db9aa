package main

import (
	"context"
	"log"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	health "google.golang.org/grpc/health/grpc_health_v1"
	interop "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/test/bufconn"
)

func init() { frameworks = append(frameworks, serveGRPC) }

// checker leaves List unimplemented.
type checker struct {
	health.UnimplementedHealthServer
	calls int
}

func (c *checker) Check(context.Context, *health.HealthCheckRequest) (*health.HealthCheckResponse, error) {
	c.calls++
	answer()
	return &health.HealthCheckResponse{}, nil
}

func (c *checker) Watch(*health.HealthCheckRequest, health.Health_WatchServer) error {
	answer()
	return nil
}

// mockChecker is used as a HealthServer, but never registered.
type mockChecker struct {
	health.UnimplementedHealthServer
}

func (mockChecker) Check(context.Context, *health.HealthCheckRequest) (*health.HealthCheckResponse, error) {
	return nil, nil
}

var mock health.HealthServer = mockChecker{}

type emptyCalls struct {
	interop.UnimplementedTestServiceServer
}

func (emptyCalls) EmptyCall(context.Context, *interop.Empty) (*interop.Empty, error) {
	answer()
	return &interop.Empty{}, nil
}

type tester struct{ emptyCalls }

func (*tester) FullDuplexCall(interop.TestService_FullDuplexCallServer) error {
	answer()
	return nil
}

//go:noinline
func newTester() interop.TestServiceServer { return &tester{} }

//go:noinline
func registerTester(s grpc.ServiceRegistrar) { interop.RegisterTestServiceServer(s, newTester()) }

func serveGRPC() {
	s, listener := grpc.NewServer(), bufconn.Listen(1<<16)
	health.RegisterHealthServer(s, &checker{})
	registerTester(s)
	go s.Serve(listener)
	defer s.Stop()

	ctx := context.Background()
	conn, err := grpc.NewClient("passthrough:///memory", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) { return listener.Dial() }))
	if err != nil {
		log.Fatal(err)
	}
	_, _ = mock.Check(ctx, nil)
	_, _ = health.NewHealthClient(conn).Check(ctx, &health.HealthCheckRequest{})
	for service, info := range s.GetServiceInfo() {
		for _, method := range info.Methods {
			answered = ""
			name := "/" + service + "/" + method.Name
			// An empty message is valid for every method.
			_ = conn.Invoke(ctx, name, &interop.Empty{}, &interop.Empty{})
			if answered != "" {
				show("grpc", "gRPC", name)
			}
		}
	}
}
