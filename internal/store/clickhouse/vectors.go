package clickhouse

import (
	"fmt"
	"math"
	"strconv"

	"github.com/probe/probe/internal/store"
)

func (s *session) PutDocuments(buildID string, documents []store.Document) error {
	b := s.needBuild(buildID)
	b.documents = s.ids.next()
	all := &rows{table: "build_documents"}
	for _, d := range documents {
		all.int(b.documents).int32(d.Function).int(d.Hash)
	}
	s.insertStatic(b.documents, all)
	s.putBuild(&b)
	return s.err()
}

func (s *session) Embedded(model string) (map[int64]bool, error) {
	return s.embedded(model, "1"), s.err()
}

func (s *session) embedded(model, where string) map[int64]bool {
	hashes := map[int64]bool{}
	s.each("SELECT text_hash FROM embeddings WHERE model = "+quote(model)+" AND "+where, func(r *row) { hashes[r.int()] = true })
	return hashes
}

func (s *session) AddEmbeddings(model string, embeddings []store.Embedding) error {
	var hashes []int64
	for _, e := range embeddings {
		hashes = append(hashes, e.Hash)
	}
	stored := s.embedded(model, in("text_hash", hashes))
	fresh := &rows{table: "embeddings"}
	for _, e := range embeddings {
		if !stored[e.Hash] {
			stored[e.Hash] = true
			fresh.text(model).int(e.Hash, int64(math.Float64bits(norm(e.Vector)))).length(len(e.Vector))
			for _, x := range e.Vector {
				fresh.int32(int32(math.Float32bits(x)))
			}
		}
	}
	s.insert(fresh)
	return s.err()
}

func norm(vector []float32) float64 {
	var squares float64
	for _, x := range vector {
		squares += float64(x) * float64(x)
	}
	return math.Sqrt(squares)
}

func (s *session) Coverage(buildID, model string) (documents, embedded int, err error) {
	b := s.findBuild(buildID)
	if b.documents == 0 {
		return 0, 0, s.err()
	}
	s.each(fmt.Sprintf(`SELECT count(), countIf(text_hash IN (SELECT text_hash FROM embeddings WHERE model = %s))
		FROM build_documents WHERE attempt = %d`, quote(model), b.documents), func(r *row) { documents, embedded = int(r.int()), int(r.int()) })
	return documents, embedded, s.err()
}

func (s *session) Nearest(buildID, model string, vector []float32, limit int) (nearest []store.Neighbour, err error) {
	b := s.findBuild(buildID)
	length := norm(vector)
	if b.documents == 0 || length == 0 || limit <= 0 {
		return nil, s.err()
	}
	var unit []byte
	for _, x := range vector {
		unit = strconv.AppendFloat(append(unit, ','), float64(x)/length, 'e', 9, 64)
	}
	// arrayMap copies the constant for each row of a block, so blocks are kept small.
	documents := fmt.Sprintf("FROM build_documents WHERE attempt = %d", b.documents)
	s.each(fmt.Sprintf(`SELECT function_key, similarity FROM (SELECT function_key, text_hash %[1]s) AS d
		ALL INNER JOIN (SELECT text_hash, max(arraySum(arrayMap((x, y) -> x * y, vector, [%[2]s])) / norm) AS similarity FROM embeddings
			WHERE model = %[3]s AND norm > 0 AND text_hash IN (SELECT text_hash %[1]s) GROUP BY text_hash) AS e USING (text_hash)
		WHERE similarity > 0 ORDER BY similarity DESC, function_key LIMIT %[4]d SETTINGS max_block_size = 1024`, documents, unit[1:], quote(model), limit),
		func(r *row) { nearest = append(nearest, store.Neighbour{Function: r.int32(), Similarity: r.float()}) })
	return nearest, s.err()
}
