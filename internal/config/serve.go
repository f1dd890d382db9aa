package config

import "time"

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

// Access says who may use the daemon for what.
type Access struct {
	// OwnProcesses lets every local user read and probe the processes that run
	// wholly under their own uid.
	OwnProcesses      Switch  `yaml:"own_processes"`
	Tokens            []Token `yaml:"tokens"`
	Grants            []Grant `yaml:"grants"`
	SearchesPerMinute Count   `yaml:"searches_per_minute"`
	// AuditLog defaults to audit.log beside the store.
	AuditLog string `yaml:"audit_log"`
}

// Token names a bearer token, which is given by its hash or in a file.
type Token struct {
	Name   string `yaml:"name"`
	SHA256 string `yaml:"sha256"`
	File   string `yaml:"file"`
}

// Grant gives some callers rights over the services that match some patterns,
// in which * stands for any text.
type Grant struct {
	Users  []string `yaml:"users"` // names or numbers, as are Groups
	Groups []string `yaml:"groups"`
	Tokens []string `yaml:"tokens"`
	Read   []string `yaml:"read"`
	Probe  []string `yaml:"probe"`
	Report []string `yaml:"report"` // as an agent
	Spans  []string `yaml:"spans"`  // to a receiver that is not on loopback
}

// DefaultSocket is where commands look for the daemon.
const DefaultSocket = "/run/probe/probe.sock"

func defaultServe() Serve {
	return Serve{Socket: DefaultSocket, Hz: 19, FlushInterval: Duration(time.Minute)}
}

func defaultAccess() Access { return Access{OwnProcesses: true, SearchesPerMinute: 100} }
