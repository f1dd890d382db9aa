package config

import (
	"crypto/sha256"
	"encoding/hex"
	"net"
	"net/url"
	"strconv"
	"strings"
)

func (s *Serve) settle(c *checker) {
	c.path("serve.socket", &s.Socket)
	within(c, "serve.hz", s.Hz, 1, 1000)
	within(c, "serve.flush_interval", s.FlushInterval, second/10, 3600*second)
	c.address("serve.listen", s.Listen)
	c.address("serve.otlp.http", s.OTLP.HTTP)
	c.address("serve.otlp.grpc", s.OTLP.GRPC)
	if len(s.HostName) > 256 {
		c.fail("serve.host_name", "has %d bytes; give it at most 256", len(s.HostName))
	}
	c.path("serve.tls.certificate", &s.TLS.Certificate)
	c.path("serve.tls.key", &s.TLS.Key)
	switch {
	case s.TLS.Certificate != "" && s.TLS.Key == "":
		c.fail("serve.tls.certificate", "needs serve.tls.key; give both or neither")
	case s.TLS.Certificate == "" && s.TLS.Key != "":
		c.fail("serve.tls.key", "needs serve.tls.certificate; give both or neither")
	}
	for i, host := range s.Hosts {
		if strings.ContainsAny(host, "/* ") {
			c.fail(entryPath("serve.hosts", i), "is %q; give one name, without a scheme or a *, like probe.example.com", host)
		}
	}
	for i, origin := range s.Origins {
		u, err := url.Parse(origin)
		if err != nil || u.Host == "" || strings.Contains(origin, "*") || !strings.EqualFold(u.Scheme+"://"+u.Host, strings.TrimSuffix(origin, "/")) {
			c.fail(entryPath("serve.origins", i), "is %q; give a scheme and a host, without a path or a *, like https://tools.example.com", origin)
		}
	}
	watched := map[string]bool{}
	for i := range s.Watch {
		w, at := &s.Watch[i], entryPath("serve.watch", i)
		switch {
		case w.Target == "":
			c.fail(at, "has no target; give it a pid or a process's name")
		case watched[w.Target]:
			c.fail(at, "watches %q again; keep one entry", w.Target)
		}
		watched[w.Target] = true
		c.path(at+".source", &w.Source)
	}
}

func (c *checker) address(key, address string) {
	host, port, err := net.SplitHostPort(address)
	if _, notPort := strconv.ParseUint(port, 10, 16); address != "" && (err != nil || notPort != nil || strings.ContainsAny(host, "/ *")) {
		c.fail(key, "is %q; give a host and a port up to 65535, like 127.0.0.1:7070", address)
	}
}

func (a *Access) settle(c *checker) {
	within(c, "access.searches_per_minute", a.SearchesPerMinute, 1, 1_000_000)
	c.path("access.audit_log", &a.AuditLog)
	named := map[string]bool{}
	for i := range a.Tokens {
		t, at := &a.Tokens[i], entryPath("access.tokens", i)
		hash, err := hex.DecodeString(t.SHA256)
		switch {
		case t.Name == "":
			c.fail(at, "has no name; give it one for grants to use")
		case named[t.Name]:
			c.fail(at, "is a second token named %q; give each its own name", t.Name)
		case t.SHA256 == "" && t.File == "":
			c.fail(at, "has neither sha256 nor file; give one")
		case t.SHA256 != "" && t.File != "":
			c.fail(at, "has both sha256 and file; keep one")
		case t.SHA256 != "" && (err != nil || len(hash) != sha256.Size):
			// The text is not repeated, because it may be the token itself.
			c.fail(at+".sha256", "is not 64 hexadecimal digits; `printf %%s \"$TOKEN\" | sha256sum` prints them")
		}
		named[t.Name], t.SHA256 = true, strings.ToLower(t.SHA256)
		c.path(at+".file", &t.File)
	}
	for i, g := range a.Grants {
		at := entryPath("access.grants", i)
		switch {
		case len(g.Users)+len(g.Groups)+len(g.Tokens) == 0:
			c.fail(at, "is for nobody; give it users, groups or tokens")
		case len(g.Read)+len(g.Probe)+len(g.Report)+len(g.Spans) == 0:
			c.fail(at, `grants nothing; list services under read, probe, report or spans, or "*" for all`)
		}
		for j, name := range g.Tokens {
			if !named[name] {
				c.fail(entryPath(at+".tokens", j), "is %q, and no token has that name; add it to access.tokens", name)
			}
		}
	}
}
