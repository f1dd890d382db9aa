package config

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"
)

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

func defaultAccess() Access { return Access{OwnProcesses: true, SearchesPerMinute: 100} }

func (a *Access) validate(c *checker) {
	checkRange(c, "access.searches_per_minute", a.SearchesPerMinute, 1, 1_000_000)
	c.path("access.audit_log", &a.AuditLog)
	a.checkTokens(c)
	for i := range a.Tokens {
		t := &a.Tokens[i]
		t.SHA256 = strings.ToLower(t.SHA256)
		c.path(entryPath("access.tokens", i)+".file", &t.File)
	}
	for i, g := range a.Grants {
		at := entryPath("access.grants", i)
		switch {
		case len(g.Users)+len(g.Groups)+len(g.Tokens) == 0:
			c.fail(at, "is for nobody; give it users, groups or tokens")
		case len(g.Read)+len(g.Probe)+len(g.Report)+len(g.Spans) == 0:
			c.fail(at, `grants nothing; list services under read, probe, report or spans, or "*" for all`)
		}
	}
}

// CheckTokens returns the first fault in the tokens, or in the grants' names for
// them. It is for settings that may not have come from Load.
func (a *Access) CheckTokens() error {
	var c checker
	a.checkTokens(&c)
	return c.err
}

func (a *Access) checkTokens(c *checker) {
	named := map[string]bool{}
	for i, t := range a.Tokens {
		at := entryPath("access.tokens", i)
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
		named[t.Name] = true
	}
	for i, g := range a.Grants {
		at := entryPath("access.grants", i)
		for j, name := range g.Tokens {
			if !named[name] {
				c.fail(entryPath(at+".tokens", j), "is %q, and no token has that name; add it to access.tokens", name)
			}
		}
	}
}
