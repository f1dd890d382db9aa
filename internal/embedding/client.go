// Package embedding turns functions and queries into vectors, through a server
// that speaks OpenAI's embeddings protocol, and fuses the ranking that they give
// with that of keywords.
package embedding

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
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
}

// Key names the vectors that the client makes, which compare only with each other.
func (c Client) Key() string { return fmt.Sprintf("%s/%d", c.Model, c.Dimensions) }

func (c Client) url() (*url.URL, error) {
	u, err := url.Parse(c.Endpoint)
	if err != nil {
		return nil, err
	}
	switch u.Path = strings.TrimRight(u.Path, "/"); {
	case u.Path == "":
		u.Path = "/v1/embeddings"
	case !strings.HasSuffix(u.Path, "/embeddings"):
		u.Path += "/embeddings"
	}
	return u, nil
}

// direct sends the names and comments of someone's code to the configured server
// and nowhere else.
var direct = &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

// Embed returns a vector for each text, in their order.
func (c Client) Embed(ctx context.Context, texts []string) ([][]float32, error) {
	u, err := c.url()
	if err != nil {
		return nil, err
	}
	vectors, err := c.post(ctx, u.String(), texts)
	if err != nil {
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
	response, err := direct.Do(request)
	if failure, ok := err.(*url.Error); ok { //nolint:errorlint // Do returns exactly this type, which repeats the URL
		return nil, failure.Err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		complaint, _ := io.ReadAll(io.LimitReader(response.Body, 200))
		return nil, fmt.Errorf("%s: %s", response.Status, bytes.Join(bytes.Fields(complaint), []byte(" ")))
	}

	var reply struct {
		Data []struct {
			Index     int
			Embedding []float32
		}
	}
	// Room for a model with more dimensions than configured, to say so below.
	const bytesPerNumber, mostDimensions = 40, 8192
	if err := json.NewDecoder(io.LimitReader(response.Body, int64(len(texts)+1)*bytesPerNumber*mostDimensions)).Decode(&reply); err != nil {
		return nil, fmt.Errorf("its reply is not a list of embeddings: %w", err)
	}
	if len(reply.Data) != len(texts) {
		return nil, fmt.Errorf("it gave %d embeddings for %d texts", len(reply.Data), len(texts))
	}
	vectors := make([][]float32, len(texts))
	for _, item := range reply.Data {
		if item.Index < 0 || item.Index >= len(texts) || vectors[item.Index] != nil {
			return nil, fmt.Errorf("it gave a wrong or repeated index, %d", item.Index)
		}
		if len(item.Embedding) != c.Dimensions {
			return nil, fmt.Errorf("%s has %d dimensions, but search.vector.dimensions is %d", c.Model, len(item.Embedding), c.Dimensions)
		}
		vectors[item.Index] = item.Embedding
	}
	return vectors, nil
}
