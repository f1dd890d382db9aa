package indexer

import (
	"context"
	"slices"

	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/config"
	"github.com/probe/probe/internal/embedding"
	"github.com/probe/probe/internal/store"
)

// Embedder returns the client of the configured embeddings server.
func Embedder(settings config.Config) embedding.Client {
	v := settings.Search().Vector
	return embedding.Client{Endpoint: v.Endpoint, Model: v.Model, Dimensions: int(v.Dimensions), Secret: v.Key}
}

// Embed gets vectors for those functions of a stored build whose text has none. Each
// batch is stored as it arrives, so an interruption loses one at most. It returns how many
// texts it embedded, and warns unless it got to the end.
func (x *Indexer) Embed(ctx context.Context, buildID string, notes *api.Notes) (embedded int) {
	if !x.Config.Search().UsesVectors() {
		return 0
	}
	missing, err := x.unembedded(ctx, buildID)
	batcher := embedding.Batcher{Client: Embedder(x.Config)}
	for batch := range slices.Chunk(missing, int(x.Config.Search().Embeddings.BatchSize)) {
		if err != nil {
			break
		}
		var stored int
		stored, err = x.embedBatch(ctx, &batcher, batch)
		embedded += stored
	}
	if batcher.Skipped > 0 {
		notes.Warn("the texts of %d functions were refused, so those are found by keywords alone: %v", batcher.Skipped, batcher.Refusal)
	}
	if err != nil && ctx.Err() != nil {
		notes.Warn("not every function has a vector yet; %v goes on from here", advice.Index(""))
	} else if err != nil {
		notes.Warn("functions without a vector are found by keywords alone: %v", err)
	}
	return max(embedded-batcher.Skipped, 0)
}

// EmbedAll is Embed for the newest build of every service.
func (x *Indexer) EmbedAll(ctx context.Context, log func(format string, args ...any)) {
	services, err := store.ListServices(ctx, x.Store)
	if err != nil && ctx.Err() == nil {
		log("looking for functions without a vector: %v", err)
	}
	for _, s := range services {
		var notes api.Notes
		if s.Functions > 0 {
			x.Embed(ctx, s.Build.ID, &notes)
		}
		if len(notes.Warnings) > 0 && ctx.Err() == nil {
			log("%s: %s", s.Name, notes.Warnings[0])
		}
	}
}

// unembedded records a build's documents, and returns those without a vector.
func (x *Indexer) unembedded(ctx context.Context, buildID string) (missing []embedding.Document, err error) {
	model := Embedder(x.Config).Key()
	var listed []store.Document
	err = x.Store.Read(ctx, func(tx store.Reader) error {
		if documents, embedded, err := tx.Coverage(buildID, model); err != nil || documents > 0 && embedded == documents {
			return err
		}
		whole, err := tx.Index(buildID)
		if err != nil {
			return err
		}
		index, err := loadSearchIndex(tx, buildID)
		if err != nil {
			return err
		}
		have, err := tx.Embedded(model)
		searchable := func(function int32) bool { _, ok := index.Hit(function); return ok }
		for _, d := range embedding.Documents(whole, searchable, Own(x.Config, whole.Build).Package) {
			listed = append(listed, store.Document{Function: d.Function, Hash: d.Hash})
			if !have[d.Hash] {
				missing, have[d.Hash] = append(missing, d), true
			}
		}
		return err
	})
	if err != nil || listed == nil {
		return nil, err
	}
	return missing, x.Store.Write(ctx, func(tx store.Writer) error { return tx.PutDocuments(buildID, listed) })
}

// embedBatch stores the vectors that it gets, also if it does not get all. The empty
// vector of a skipped text is stored like any other, so that text is not sent again.
func (x *Indexer) embedBatch(ctx context.Context, batcher *embedding.Batcher, batch []embedding.Document) (stored int, err error) {
	texts := make([]string, len(batch))
	for i, d := range batch {
		texts[i] = d.Text
	}
	vectors, err := batcher.Embed(ctx, texts)
	if len(vectors) == 0 {
		return 0, err
	}
	embeddings := make([]store.Embedding, len(vectors))
	for i, vector := range vectors {
		embeddings[i] = store.Embedding{Hash: batch[i].Hash, Vector: vector}
	}
	add := func(tx store.Writer) error { return tx.AddEmbeddings(batcher.Client.Key(), embeddings) }
	if err := x.Store.Write(context.WithoutCancel(ctx), add); err != nil {
		return 0, err
	}
	return len(embeddings), err
}
