package config

import (
	"net/url"
	"strings"
	"time"
)

// Serve is the settings of the daemon. Its flags override them.
type Serve struct {
	Socket string `yaml:"socket"`
	// Listen is a TCP address, or empty for none.
	Listen string `yaml:"listen"`
	TLS    struct {
		Certificate string `yaml:"certificate"`
		Key         string `yaml:"key"`
	} `yaml:"tls"`
	// Hosts are the names, besides the address of Listen, that a request's Host
	// may have. Origins are the web origins, besides its own, that may call it.
	Hosts   []string `yaml:"hosts"`
	Origins []string `yaml:"origins"`

	// OTLP has the addresses at which OpenTelemetry's spans are taken, if any.
	OTLP struct {
		HTTP string `yaml:"http"`
		GRPC string `yaml:"grpc"`
	} `yaml:"otlp"`
	// HostName is what measurements call this host. It defaults to the kernel's name for it.
	HostName string `yaml:"host_name"`

	Watch []Watch `yaml:"watch"`
	// Hz is the CPU sampler's rate on watched services, and twice the wall sampler's.
	Hz Count `yaml:"hz"`
	// FlushInterval bounds what a crash of the daemon loses.
	FlushInterval Duration `yaml:"flush_interval"`
}

// Watch is a service that the daemon profiles continuously.
type Watch struct {
	Target    string `yaml:"target"`
	Service   string `yaml:"service"` // defaults to the executable's name
	Source    string `yaml:"source"`  // a directory; the daemon loads no other source
	NoUprobes Switch `yaml:"no_uprobes"`
}

// DefaultSocket is where commands look for the daemon.
const DefaultSocket = "/run/probe/probe.sock"

func defaultServe() Serve {
	return Serve{Socket: DefaultSocket, Hz: 19, FlushInterval: Duration(time.Minute)}
}

func (s *Serve) validate(c *checker) {
	c.path("serve.socket", &s.Socket)
	checkRange(c, "serve.hz", s.Hz, 1, 1000)
	checkRange(c, "serve.flush_interval", s.FlushInterval, second/10, 3600*second)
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
