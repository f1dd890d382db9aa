package goruntime

import (
	"encoding/binary"
	"math/rand/v2"
	"testing"

	"github.com/probe/probe/internal/fixture"
	"github.com/probe/probe/internal/redact"
)

// The signatures of net/http and all below it are the sample of types.
func TestPlansStayInBoundsAndDecodeAnyBytes(t *testing.T) {
	t.Parallel()
	bin := openLarge(t, fixture.Default)
	signatures := NewSignatures(bin)
	random := rand.New(rand.NewPCG(1, 2))
	planned := 0
	for range 600 {
		f := &bin.Funcs()[random.IntN(len(bin.Funcs()))]
		args, results, err := signatures.Captures(f)
		if err != nil {
			continue
		}
		planned++
		for _, c := range []*Capture{args, results} {
			if len(c.Fetches) > MaxFetches {
				t.Errorf("%s: %d fetches", f.Name, len(c.Fetches))
			}
			end := uint16(signatures.fetchedAt())
			for _, fetch := range c.Fetches {
				filled := func(at uint16) bool { return at%8 == 0 && at+8 <= end }
				if !filled(fetch.From) || fetch.LengthAt != NoLength && !filled(fetch.LengthAt) ||
					fetch.To < end || fetch.Size > MaxFetchBytes || fetch.To+fetch.Size > CaptureBytes {
					t.Errorf("%s: %+v, after %d bytes", f.Name, fetch, end)
				}
				end = fetch.To + fetch.Size
			}
			for _, size := range []int{CaptureBytes, random.IntN(CaptureBytes)} {
				var bytes []byte
				for len(bytes) < size {
					bytes = binary.LittleEndian.AppendUint64(bytes, random.Uint64()>>random.IntN(65))
				}
				for _, v := range c.Decode(bytes[:size], random.Uint64()&random.Uint64(), nil) {
					if (v.Value != "") == (v.Unavailable != "" || v.Redacted) {
						t.Errorf("%s: %+v needs a value or a reason, and not both", f.Name, v)
					}
				}
			}
		}
	}
	if planned < 500 {
		t.Errorf("only %d functions could be planned", planned)
	}
}

func TestValuesThatFailedToReadAreUnavailable(t *testing.T) {
	t.Parallel()
	bin := open(t, built(t, "values", fixture.Default))
	args, _, err := NewSignatures(bin).Captures(bin.Lookup("main.(*order).structs")[0])
	if err != nil {
		t.Fatal(err)
	}
	bytes := make([]byte, CaptureBytes)
	bytes[0] = 8 // the receiver is not nil
	want := Value{Name: "o", Type: "*main.order", Unavailable: unreadable}
	if got := args.Decode(bytes, 1, nil)[0]; got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestSecretsAreToldByWords(t *testing.T) {
	for name, want := range map[string]bool{
		"password": true, "dbpassword": true, "apiKey": true, "API_KEY": true, "APIKeys": true, "JWTSigner": true,
		"refreshTokens": true, "Authorization": true, "privateKeyPEM": true, "sessionID": true, "pass": true, "creds": true,
		"key": false, "tokenizer": false, "author": false, "bypass": false, "secretary": false, "mapping": false, "": false,
	} {
		if redact.Name(name) != want {
			t.Errorf("redact.Name(%q) = %t", name, !want)
		}
	}
	for name, want := range map[string]bool{
		"*crypto/rsa.PrivateKey": true, "[]*net/http.Cookie": true, "go/token.Pos": false, "*example.com/auth.User": false,
	} {
		if isSecretType(name) != want {
			t.Errorf("isSecretType(%q) = %t", name, !want)
		}
	}
}
