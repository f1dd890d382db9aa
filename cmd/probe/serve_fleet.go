package main

import (
	"cmp"
	"context"
	"crypto/x509"
	"fmt"
	"net"
	"os"
	"strings"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/colony"
	"github.com/probe/probe/internal/ingest"
	"github.com/probe/probe/internal/otlp"
	"github.com/probe/probe/internal/server"
	"github.com/probe/probe/internal/store/clickhouse"
)

// clickHouse returns the database that the configuration names.
func (s *daemonSettings) clickHouse() (*clickhouse.DB, error) {
	password, err := s.readNamed("store.clickhouse_password_file", s.Store.ClickHousePasswordFile, os.ReadFile)
	if err != nil {
		return nil, err
	}
	return clickhouse.New(clickhouse.Options{URL: s.Store.ClickHouse, Password: strings.TrimRight(string(password), "\r\n"), Log: logLine})
}

// readNamed reads the file at a key of the configuration, with its author's rights. It
// returns nothing if the key is not set.
func (s *daemonSettings) readNamed(key, path string, read func(string) ([]byte, error)) (content []byte, err error) {
	if path == "" {
		return nil, nil
	}
	if err := s.author.Do(func() (err error) { content, err = read(path); return err }); err != nil {
		return nil, advise(s.author, fmt.Errorf("%s: %w", key, err))
	}
	return content, nil
}

// newAgent returns the daemon's end of its connection to a colony.
func (s *daemonSettings) newAgent(audit func(access.Caller, access.Record)) (*colony.Agent, error) {
	token, tokenErr := s.readNamed("colony.token_file", s.Colony.TokenFile, access.ReadToken)
	pem, pemErr := s.readNamed("colony.ca_file", s.Colony.CAFile, os.ReadFile)
	if err := cmp.Or(tokenErr, pemErr); err != nil {
		return nil, err
	}
	var authorities *x509.CertPool
	if s.Colony.CAFile != "" {
		authorities = x509.NewCertPool()
		if !authorities.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("colony.ca_file: %s holds no certificate in PEM", s.Colony.CAFile)
		}
	}
	client, err := server.NewColonyClient(s.Colony.URL, cmp.Or(string(token), os.Getenv("PROBE_TOKEN")), authorities)
	if err != nil {
		return nil, err
	}
	agent, err := colony.NewAgent(colony.AgentOptions{
		Client: client, Backlog: s.store.path + ".backlog", User: s.store.user, BacklogBytes: int64(s.Colony.BacklogMB * (1 << 20)),
		Audit: audit, Log: logLine,
	})
	return agent, advise(s.store.user, err)
}

// spanReceiver is one of OTLP's two protocols, at an address.
type spanReceiver struct {
	server.SpanListener
	protocol string
	serve    func(context.Context, net.Listener, otlp.Options) error
}

// listenForSpans returns the receivers that were asked for. After an error, it also
// returns those that the caller must close.
func (s *daemonSettings) listenForSpans(policy *access.Policy) (receivers []spanReceiver, err error) {
	for i, r := range []spanReceiver{{protocol: "HTTP", serve: otlp.ServeHTTP}, {protocol: "gRPC", serve: otlp.ServeGRPC}} {
		address := []string{s.Serve.OTLP.HTTP, s.Serve.OTLP.GRPC}[i]
		if address == "" {
			continue
		}
		if r.SpanListener, err = server.ListenForSpans(address, "--otlp-"+strings.ToLower(r.protocol), s.Serve, policy, s.author); err != nil {
			return receivers, advise(s.author, err)
		}
		receivers = append(receivers, r)
	}
	return receivers, nil
}

func (r spanReceiver) run(ctx context.Context, spans *ingest.Spans, policy *access.Policy) error {
	opts := otlp.Options{TLS: r.TLS, Accept: spans.Accept, Log: logLine}
	if r.TLS != nil {
		opts.Authenticate = func(token string) (func(string) bool, bool) {
			caller, known := policy.Authenticate(token)
			return func(service string) bool { return policy.Allows(caller, access.Spans, service, access.Nobody) }, known && policy.Holds(caller, access.Spans)
		}
	}
	return r.serve(ctx, r.Listener, opts)
}
