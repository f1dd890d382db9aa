package access

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/probe/probe/internal/config"
)

func hashed(secret string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(secret))) }

func tokenFile(t *testing.T, content string, mode os.FileMode) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "token")
	if err := os.WriteFile(path, []byte(content), mode); err != nil {
		t.Fatal(err)
	}
	if err := os.Chmod(path, mode); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestRightsAreGrantedSeparately(t *testing.T) {
	settings := config.Access{
		OwnProcesses: true,
		Tokens:       []config.Token{{Name: "ci", SHA256: hashed("a")}, {Name: "idle", SHA256: hashed("b")}},
		Grants: []config.Grant{
			{Users: []string{"1001"}, Read: []string{"shop*"}},
			{Groups: []string{"root"}, Probe: []string{"shop"}},
			{Tokens: []string{"ci"}, Read: []string{"*"}, Probe: []string{"*@example.com/test"}},
		},
	}
	policy, err := NewPolicy(settings)
	if err != nil {
		t.Fatal(err)
	}
	reader, member, ci := Caller{UID: 1001, Groups: []uint32{1001}}, Caller{UID: 1002, Groups: []uint32{7, 0}}, Caller{UID: Nobody, Token: "ci"}
	for _, c := range []struct {
		caller      Caller
		service     string
		owner       int
		read, probe bool
	}{
		{Caller{UID: 0}, "bank", Nobody, true, true},
		{reader, "bank", 1001, true, true},
		{reader, "bank", 1002, false, false},
		{reader, "bank", Nobody, false, false},
		{reader, "shop@example.com/a", 0, true, false},
		{reader, "workshop", 0, false, false},
		{member, "shop", 0, false, true},
		{member, "shop2", 0, false, false},
		{Caller{UID: 7, Groups: []uint32{1001}}, "shop", 0, false, false},
		{ci, "bank", 0, true, false},
		{ci, "app@example.com/test", 0, true, true},
		{Caller{UID: Nobody, Token: "idle"}, "shop", Nobody, false, false},
	} {
		if read, probe := policy.Allows(c.caller, Read, c.service, c.owner), policy.Allows(c.caller, Probe, c.service, c.owner); read != c.read || probe != c.probe {
			t.Errorf("%+v: read %v, probe %v", c, read, probe)
		}
	}
	settings.OwnProcesses = false
	if policy, _ = NewPolicy(settings); policy.Allows(reader, Read, "bank", 1001) {
		t.Error("own_processes is off, and a user may read their own")
	}
}

func TestPatternsAgreeWithRegularExpressions(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	word := func(letters string) (w string) {
		for range random.IntN(6) {
			w += string(letters[random.IntN(len(letters))])
		}
		return w
	}
	for range 5000 {
		pattern, name := word("ab/**"), word("ab/")
		if want := regexp.MustCompile("^" + strings.ReplaceAll(pattern, "*", ".*") + "$").MatchString(name); matches(pattern, name) != want {
			t.Fatalf("%q against %q: want %v", name, pattern, want)
		}
	}
}

func TestOnlyAWholeTokenAuthenticates(t *testing.T) {
	const secret = "0123456789abcdef0123"
	policy, err := NewPolicy(config.Access{Tokens: []config.Token{
		{Name: "filed", File: tokenFile(t, "\ufeff"+secret+"\r\n", 0o640)},
		{Name: "hashed", SHA256: strings.ToUpper(hashed("other"))},
		{Name: "unset", SHA256: hashed("")},
	}})
	if err != nil {
		t.Fatal(err)
	}
	for given, want := range map[string]string{secret: "token:filed", "other": "token:hashed", "": "", secret[1:]: "", secret + "4": "", hashed("other"): ""} {
		if c, known := policy.Authenticate(given); c.Name != want || known != (want != "") || c.UID != Nobody || c.Files != nil {
			t.Errorf("%q is %+v, %v", given, c, known)
		}
	}
}

func TestWrongAccessSettingsAreNamed(t *testing.T) {
	tokens := func(list ...config.Token) config.Access { return config.Access{Tokens: list} }
	grant := func(g config.Grant) config.Access { return config.Access{Grants: []config.Grant{g}} }
	long := strings.Repeat("x", 32)
	for want, settings := range map[string]config.Access{
		"has no name":        tokens(config.Token{SHA256: hashed("a")}),
		"either sha256":      tokens(config.Token{Name: "a"}),
		"64 hexadecimal":     tokens(config.Token{Name: "a", SHA256: "abcd"}),
		`earlier token "a"`:  tokens(config.Token{Name: "a", SHA256: hashed("a")}, config.Token{Name: "b", SHA256: hashed("a")}),
		"chmod 600":          tokens(config.Token{Name: "a", File: tokenFile(t, long, 0o644)}),
		"openssl rand":       tokens(config.Token{Name: "a", File: tokenFile(t, "short", 0o600)}),
		"one line":           tokens(config.Token{Name: "a", File: tokenFile(t, long+"\n"+long, 0o600)}),
		"no such file":       tokens(config.Token{Name: "a", File: filepath.Join(t.TempDir(), "missing")}),
		"no-such-user":       grant(config.Grant{Users: []string{"no-such-user"}}),
		"no-such-group":      grant(config.Grant{Groups: []string{"no-such-group"}}),
		`"ci", and no token`: grant(config.Grant{Tokens: []string{"ci"}}),
	} {
		if _, err := NewPolicy(settings); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}
