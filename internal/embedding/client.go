// Package embedding turns functions and queries into vectors, through a server
// that speaks OpenAI's embeddings protocol, and fuses the ranking that they give
// with that of keywords.
package embedding

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
)

// Client calls one model on one server.
type Client struct {
	// Endpoint is the server's address, its API's base or the whole URL.
	Endpoint   string
	Model      string
	Dimensions int
	// Secret, if not nil, returns the key to send as a bearer token.
	Secret func() (string, error)
}

// KeepsSecrets reports whether no one on the network can read what is sent to an endpoint.
func KeepsSecrets(endpoint string) bool {
	u, err := url.Parse(endpoint)
	if err != nil {
		return false
	}
	// These are also the hosts for which net/http uses no proxy.
	return u.Scheme == "https" || u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback()
}

// badAnswer is the error for a complete HTTP response without usable vectors.
type badAnswer struct {
	status int
	error
}

// Key names the vectors that the client makes, which compare only with each other.
func (c Client) Key() string { return fmt.Sprintf("%s/%d", c.Model, c.Dimensions) }

func (c Client) url() (*url.URL, error) {
	u, err := url.Parse(c.Endpoint)
	if err != nil {
		return nil, err
	}
	u.Path = strings.TrimRight(u.Path, "/")
	switch {
	case u.Path == "":
		u.Path = "/v1/embeddings"
	case !strings.HasSuffix(u.Path, "/embeddings"):
		u.Path += "/embeddings"
	}
	return u, nil
}

// noRedirects follows none, so the names and comments of someone's code go only to the
// configured server.
var noRedirects = &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

// Embed returns a vector for each text, in their order.
func (c Client) Embed(ctx context.Context, texts []string) ([][]float32, error) {
	u, err := c.url()
	if err != nil {
		return nil, err
	}
	vectors, err := c.post(ctx, u.String(), texts)
	if err != nil {
		u.RawQuery = "" // where some servers take their key
		return nil, fmt.Errorf("embeddings server %s: %w", u.Redacted(), err)
	}
	return vectors, nil
}

func (c Client) post(ctx context.Context, address string, texts []string) ([][]float32, error) {
	// "dimensions" is left out: servers refuse it for models that cannot shorten.
	body, err := json.Marshal(map[string]any{"model": c.Model, "input": texts, "encoding_format": "float"})
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	var secret string
	if c.Secret != nil {
		if !KeepsSecrets(address) {
			return nil, errors.New("its key is sent only over https, or to loopback")
		}
		if secret, err = c.Secret(); err != nil {
			return nil, err
		}
		request.Header.Set("Authorization", "Bearer "+secret)
	}
	response, err := noRedirects.Do(request)
	if failure, ok := err.(*url.Error); ok { //nolint:errorlint // Do returns exactly this type, which repeats the URL
		return nil, failure.Err
	}
	defer response.Body.Close()
	// Room for a model with more dimensions than configured, so that decode can say so.
	const bytesPerNumber, maxDimensions = 40, 8192
	answer, err := io.ReadAll(io.LimitReader(response.Body, int64(len(texts)+1)*bytesPerNumber*maxDimensions))
	if err != nil {
		return nil, fmt.Errorf("its reply broke off: %w", err)
	}
	if response.StatusCode != http.StatusOK {
		return nil, &badAnswer{response.StatusCode, refusalError(response.StatusCode, answer, secret)}
	}
	vectors, err := c.decode(answer, len(texts))
	if err != nil {
		return nil, &badAnswer{response.StatusCode, err}
	}
	return vectors, nil
}

// refusalError describes a refusal. Servers repeat the key that they were sent, whole or in
// part, so every word that has a piece of it is left out.
func refusalError(status int, body []byte, secret string) error {
	const maxBody, piece = 200, 4
	words := strings.Fields(string(body[:min(len(body), maxBody)]))
	for n, i := min(len(secret), piece), 0; n > 0 && i+n <= len(secret); i++ {
		for w := range words {
			if strings.Contains(words[w], secret[i:i+n]) {
				words[w] = "…"
			}
		}
	}
	var advice string
	if status == http.StatusUnauthorized {
		advice = "; search.vector.key_file must name a file that holds its key"
	}
	return fmt.Errorf("%d %s: %s%s", status, http.StatusText(status), strings.Join(words, " "), advice)
}

func (c Client) decode(answer []byte, texts int) ([][]float32, error) {
	var reply struct {
		Data []struct {
			Index     int
			Embedding []float32
		}
	}
	if err := json.Unmarshal(answer, &reply); err != nil {
		return nil, fmt.Errorf("its reply is not a list of embeddings: %w", err)
	}
	if len(reply.Data) != texts {
		return nil, fmt.Errorf("it gave %d embeddings for %d texts", len(reply.Data), texts)
	}
	vectors := make([][]float32, texts)
	for _, item := range reply.Data {
		if item.Index < 0 || item.Index >= texts || vectors[item.Index] != nil {
			return nil, fmt.Errorf("it gave a wrong or repeated index, %d", item.Index)
		}
		if len(item.Embedding) != c.Dimensions {
			return nil, fmt.Errorf("%s has %d dimensions, but search.vector.dimensions is %d", c.Model, len(item.Embedding), c.Dimensions)
		}
		vectors[item.Index] = item.Embedding
	}
	return vectors, nil
}
