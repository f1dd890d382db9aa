package embedding

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"strings"
	"time"
)

const (
	// requestTimeout leaves a slow server the time for a large batch.
	requestTimeout = 5 * time.Minute
	// triesUnchanged is how often one text is sent as it is, and shortestText the length
	// in bytes below which it is not cut further.
	triesUnchanged, shortestText = 3, 64
)

// Batcher embeds many texts on a server that may refuse some requests. Servers give
// the same statuses for a batch that is too large, for a text that is too long and
// for trouble of their own. So after each failure it sends a harmless text, and only
// if that is embedded does it blame the request.
type Batcher struct {
	Client Client
	// Skipped counts the texts that the server would not take, and Refusal is its
	// answer to the last of them.
	Skipped int
	Refusal error

	limit       int // the most texts that the server is known to take at once, or 0
	failedAlone int // counts the texts that failed by themselves
}

// Embed returns a vector for each text. That of a skipped text is all zeros, and so
// is similar to nothing. With an error, it returns the vectors of the first texts.
func (b *Batcher) Embed(ctx context.Context, texts []string) (vectors [][]float32, err error) {
	for len(vectors) < len(texts) && err == nil {
		batch := texts[len(vectors):]
		if b.limit > 0 {
			batch = batch[:min(len(batch), b.limit)]
		}
		var more [][]float32
		more, err = b.embedOrSplit(ctx, batch)
		vectors = append(vectors, more...)
	}
	return vectors, err
}

func (b *Batcher) embedOrSplit(ctx context.Context, texts []string) ([][]float32, error) {
	vectors, err := b.send(ctx, texts...)
	if err == nil {
		return vectors, nil
	}
	if status := statusOf(err); ctx.Err() != nil || status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable {
		return nil, err // more requests would only add to its load
	}
	if err := b.checkServer(ctx); err != nil {
		return nil, err
	}
	if len(texts) == 1 {
		return b.embedAlone(ctx, texts[0])
	}
	half, before := (len(texts)+1)/2, b.failedAlone
	if vectors, err = b.Embed(ctx, texts[:half]); err != nil {
		return vectors, err
	}
	rest, err := b.Embed(ctx, texts[half:])
	// If no single text failed, the batch was too large.
	if b.failedAlone == before && (b.limit == 0 || half < b.limit) {
		b.limit = half
	}
	return append(vectors, rest...), err
}

// embedAlone retries a text that has failed by itself: unchanged, in case that was
// chance, and then halved each time. A document begins with what matters most.
func (b *Batcher) embedAlone(ctx context.Context, text string) ([][]float32, error) {
	b.failedAlone++
	for tries := 1; ; tries++ {
		vectors, refusal := b.send(ctx, text)
		switch {
		case refusal == nil || !mayBlameText(refusal):
			return vectors, refusal
		case tries < triesUnchanged:
		case len(text) > shortestText:
			text = strings.ToValidUTF8(text[:len(text)/2], "")
		default:
			if err := b.checkServer(ctx); err != nil {
				return nil, err
			}
			b.Skipped, b.Refusal = b.Skipped+1, refusal
			return [][]float32{make([]float32, b.Client.Dimensions)}, nil
		}
	}
}

// checkServer embeds a text that any model takes. Its random end keeps a cache from
// answering for a server that is down.
func (b *Batcher) checkServer(ctx context.Context) error {
	_, err := b.send(ctx, "check Server in embedding. "+rand.Text()[:8])
	return err
}

func (b *Batcher) send(ctx context.Context, texts ...string) ([][]float32, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return b.Client.Embed(ctx, texts)
}

// mayBlameText reports whether servers answer a text that they cannot embed in this
// way. Some do so with status 500, or with a reply that has no vector for it.
func mayBlameText(err error) bool {
	switch statusOf(err) {
	case http.StatusOK, http.StatusBadRequest, http.StatusForbidden, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity,
		http.StatusFailedDependency, http.StatusInternalServerError:
		return true
	}
	return false
}

// statusOf returns the status of the answer that caused err, or 0 if none came.
func statusOf(err error) int {
	if answer, ok := errors.AsType[*badAnswer](err); ok {
		return answer.status
	}
	return 0
}
