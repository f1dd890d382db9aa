package duckdb

import (
	"database/sql/driver"
	"encoding/json"

	"github.com/probe/probe/internal/store"
)

func (tx *Tx) PutDocuments(buildID string, documents []store.Document) error {
	key, _, err := tx.findBuild(buildID)
	if err != nil {
		return err
	}
	if err := tx.exec("DELETE FROM build_documents WHERE build_key = ?", key); err != nil {
		return err
	}
	return tx.appendRows("build_documents", len(documents), func(i int, buf []driver.Value) []driver.Value {
		return append(buf, key, documents[i].Function, documents[i].Hash)
	})
}

func (tx *Tx) Embedded(model string) (map[int64]bool, error) {
	hashes := map[int64]bool{}
	err := tx.each("SELECT text_hash FROM embeddings WHERE model = ?", []any{model}, func(r *row) { hashes[r.int()] = true })
	return hashes, err
}

func (tx *Tx) AddEmbeddings(model string, embeddings []store.Embedding) error {
	stored, err := tx.Embedded(model)
	if err != nil {
		return err
	}
	var fresh []store.Embedding
	for _, e := range embeddings {
		if !stored[e.Hash] {
			fresh, stored[e.Hash] = append(fresh, e), true
		}
	}
	if err := tx.limitMemory(querying); err != nil { // a row group of vectors is large
		return err
	}
	return tx.appendRows("embeddings", len(fresh), func(i int, buf []driver.Value) []driver.Value {
		return append(buf, model, fresh[i].Hash, fresh[i].Vector)
	})
}

func (tx *Tx) Coverage(buildID, model string) (documents, embedded int, err error) {
	err = tx.each(`SELECT count(*), count(e.text_hash) FROM build_documents JOIN builds USING (build_key)
		LEFT JOIN (SELECT text_hash FROM embeddings WHERE model = ?) e USING (text_hash) WHERE build_id = ?`,
		[]any{model, buildID}, func(r *row) { documents, embedded = int(r.int()), int(r.int()) })
	return documents, embedded, err
}

func (tx *Tx) Nearest(buildID, model string, vector []float32, limit int) (nearest []store.Neighbour, err error) {
	text, err := json.Marshal(vector)
	if err != nil {
		return nil, err
	}
	err = tx.each(`SELECT function_key, similarity FROM build_documents JOIN builds USING (build_key)
		JOIN (SELECT text_hash, list_cosine_similarity(vector, $1::VARCHAR::FLOAT[])::DOUBLE AS similarity
		      FROM embeddings WHERE model = $2) USING (text_hash)
		WHERE build_id = $3 AND similarity > 0 ORDER BY similarity DESC, function_key LIMIT $4`,
		[]any{string(text), model, buildID, limit}, func(r *row) {
			nearest = append(nearest, store.Neighbour{Function: next[int32](r), Similarity: next[float64](r)})
		})
	return nearest, err
}
