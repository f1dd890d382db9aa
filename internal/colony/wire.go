// Package colony joins daemons: an Agent reports what its host measures and carries
// out tasks there, and a Hub takes the reports and hands out the tasks. Only the
// agent dials.
package colony

import (
	"encoding/json"
	"sync"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/probe/probe/internal/advice"
	"github.com/probe/probe/internal/fleet"
	"github.com/probe/probe/internal/ingest"
	"github.com/probe/probe/internal/report"
)

// The routes of a colony that agents call.
const (
	reportFunctions    = "ReportFunctions"    // an ingest.FunctionsReport
	reportMeasurements = "ReportMeasurements" // store.Flushes, one after another
	awaitTasks         = "AwaitTasks"         // a poll
	answerTask         = "AnswerTask"         // an answer
)

// The limits of a request. Bytes are counted after decompression.
const (
	maxBatchBytes   = 64 << 20
	maxBatchFlushes = 64
	maxIndexBytes   = 256 << 20
	maxPollBytes    = 1 << 20
	// maxValueRatio bounds the objects, lists and items of lists in a request, to one for
	// so many bytes of its limit. Each takes far more memory than its text does.
	maxValueRatio = 32
)

const (
	// pollFor is how long a hub holds a poll that it has no task for.
	pollFor = 25 * time.Second
	// grace is how much longer than expected either side waits for the other.
	grace = 10 * time.Second
)

// batchReply has a receipt for each flush of a batch, and the builds among those
// whose functions the colony lacks.
type batchReply struct {
	Receipts  []ingest.Receipt `json:"receipts"`
	Unindexed []serviceBuild   `json:"unindexed,omitempty"`
}

type serviceBuild struct {
	Service string `json:"service"`
	BuildID string `json:"build_id"`
}

// identity tells an agent from others with the same token.
type identity struct {
	ID   string `json:"agent"`
	Host string `json:"host"`
}

// poll is an agent's whole state, so a hub that has restarted needs nothing else.
type poll struct {
	identity
	// Started and Sequence order the polls, of which one may overtake another.
	Started   time.Time        `json:"started"`
	Sequence  int64            `json:"sequence"`
	Instances []fleet.Instance `json:"instances"`
	// Running has the tasks that the agent has taken, and whether each is stopping.
	Running map[string]bool `json:"running,omitempty"`
	Gap     fleet.Gap       `json:"gap,omitzero"`
	Leaving bool            `json:"leaving,omitempty"`
}

// orders is the reply to a poll.
type orders struct {
	Start map[string]fleet.Task `json:"start,omitempty"`
	Stop  []string              `json:"stop,omitempty"`
}

// answer is what an agent says of a task: that it has Begun, or how it ended.
type answer struct {
	identity
	Task    string          `json:"task"`
	Begun   bool            `json:"begun,omitempty"`
	Outcome *report.Outcome `json:"outcome,omitempty"`
	Error   string          `json:"error,omitempty"`
	// Code and Parts are as in an advice.Failure. An older agent sends Denied alone.
	Code   advice.Code `json:"code,omitempty"`
	Parts  advice.Text `json:"parts,omitempty"`
	Denied bool        `json:"denied,omitempty"`
}

// The defaults would hold several megabytes for each processor.
var compressor = sync.OnceValue(func() *zstd.Encoder {
	encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20), zstd.WithLowerEncoderMem(true)) // these are valid
	return encoder
})

// pack returns a value as a line of JSON in a zstd frame, and the length of that line.
// Frames may be joined.
func pack(value any) (frame []byte, size int, err error) {
	line, err := json.Marshal(value)
	if err != nil {
		return nil, 0, err
	}
	line = append(line, '\n')
	return compressor().EncodeAll(line, nil), len(line), nil
}
