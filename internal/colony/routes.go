package colony

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"slices"
	"time"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/semaphore"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/fleet"
	"github.com/probe/probe/internal/ingest"
	"github.com/probe/probe/internal/server"
	"github.com/probe/probe/internal/store"
)

const (
	// roomBytes bounds the requests that a colony holds at once. Agents that find it
	// full keep their reports, and try again.
	roomBytes = 2 * maxIndexBytes
	// Polls have room of their own. They hold it for long, and an agent whose polls
	// were turned away would seem silent.
	pollRoomBytes = 128 << 20
	// A body may be this much smaller than its limit while it is compressed.
	leastCompression = 4
)

// bodyReader reads agents' requests within bounds on memory.
type bodyReader struct {
	room     *semaphore.Weighted
	decoders *semaphore.Weighted // nil for requests that must not wait behind others
}

// Routes returns those that agents call. log takes what the colony has stored of a build.
func (h *Hub) Routes(intake *ingest.Reports, policy *access.Policy, log func(format string, args ...any)) map[string]server.AgentRoute {
	in := bodyReader{semaphore.NewWeighted(roomBytes), semaphore.NewWeighted(int64(runtime.GOMAXPROCS(0)))}
	polling := bodyReader{room: semaphore.NewWeighted(pollRoomBytes)}
	return map[string]server.AgentRoute{
		reportFunctions: route(in, maxIndexBytes, 1, func(ctx context.Context, caller access.Caller, reports []*ingest.FunctionsReport) (any, error) {
			r := reports[0]
			receipt, err := intake.ReceiveFunctions(ctx, policy.Permit(caller), r)
			if err == nil && receipt.Registered+receipt.Updated > 0 {
				log("%s reported %s (build %.12s): %d functions registered, %d updated", caller.Name, r.Service, r.Build.ID, receipt.Registered, receipt.Updated)
			}
			return receipt, err
		}),
		reportMeasurements: route(in, maxBatchBytes, maxBatchFlushes, func(_ context.Context, caller access.Caller, flushes []*store.Flush) (any, error) {
			receipts, err := intake.Receive(policy.Permit(caller), flushes)
			h.count(receipts, err)
			reply := batchReply{Receipts: receipts}
			for i, r := range receipts {
				if b := (serviceBuild{flushes[i].Measurement.Service, flushes[i].Build.ID}); r.Unindexed && !slices.Contains(reply.Unindexed, b) {
					reply.Unindexed = append(reply.Unindexed, b)
				}
			}
			return reply, err
		}),
		awaitTasks: route(polling, maxPollBytes, 1, func(ctx context.Context, caller access.Caller, polls []*poll) (any, error) {
			p := polls[0]
			p.Instances = slices.DeleteFunc(p.Instances, func(i fleet.Instance) bool { return !policy.Allows(caller, access.Report, i.Service, access.Nobody) })
			return h.await(ctx, caller.Name, p)
		}),
		answerTask: route(in, maxBatchBytes, 1, func(_ context.Context, caller access.Caller, answers []*answer) (any, error) {
			h.take(caller.Name, answers[0])
			return api.Empty{}, nil
		}),
	}
}

// route returns one whose body is from one to most JSON objects, in at most limit bytes.
func route[T any](in bodyReader, limit int64, most int, answer func(context.Context, access.Caller, []*T) (any, error)) server.AgentRoute {
	return func(r *http.Request, caller access.Caller) (any, error) {
		if err := checkClock(r); err != nil {
			return nil, err
		}
		var values []*T
		release, err := in.read(r, limit, func(plain []byte) (err error) {
			values, err = decode[T](plain, most)
			return err
		})
		if err != nil {
			return nil, err
		}
		defer release()
		return answer(r.Context(), caller, values)
	}
}

// checkClock keeps a host whose clock is wrong from putting its measurements at the
// wrong time among the others'.
func checkClock(r *http.Request) error {
	sent, err := http.ParseTime(r.Header.Get("Date"))
	if skew := time.Since(sent).Abs(); err == nil && skew > store.MaxSkew {
		return server.Refusal(http.StatusConflict, "the agent's clock is %v from the colony's, and the limit is %v; set both by NTP", skew.Round(time.Minute), store.MaxSkew)
	}
	return nil
}

var errFull = server.Refusal(http.StatusTooManyRequests, "the colony is taking in all that it can; send this again later")

// read calls parse with a request's body. That takes up room until release is called.
func (in bodyReader) read(r *http.Request, limit int64, parse func(plain []byte) error) (release func(), err error) {
	tooLarge := server.Refusal(http.StatusRequestEntityTooLarge, "the request is over %d MiB, or %d KiB as it is sent; send less at a time", limit>>20, limit/leastCompression>>10)
	encoding := r.Header.Get("Content-Encoding")
	switch {
	case encoding != "" && encoding != "zstd":
		return nil, server.Refusal(http.StatusUnsupportedMediaType, "the Content-Encoding is %.40q; send zstd, or none", encoding)
	case r.ContentLength < 0:
		return nil, server.Refusal(http.StatusLengthRequired, "the request needs a Content-Length")
	case r.ContentLength > limit/leastCompression:
		return nil, tooLarge
	case !in.room.TryAcquire(r.ContentLength):
		return nil, errFull
	}
	defer in.room.Release(r.ContentLength)
	// Only after a body's end does net/http watch for its sender to vanish.
	body, err := io.ReadAll(r.Body)
	if err != nil {
		// The fault is the network's, and after a 400 the agent would drop what it sent.
		return nil, server.Refusal(http.StatusRequestTimeout, "reading the request: %v", err)
	}
	if in.decoders != nil {
		if err := in.decoders.Acquire(r.Context(), 1); err != nil {
			return nil, err
		}
		defer in.decoders.Release(1)
	}
	if encoding != "" {
		if body, err = decompress(body, limit); err != nil {
			return nil, server.Refusal(http.StatusBadRequest, "the request is not zstd: %v", err)
		}
	}
	size := int64(len(body))
	if size > limit || hasMoreValues(body, limit/maxValueRatio) {
		return nil, tooLarge
	}
	if !in.room.TryAcquire(size) {
		return nil, errFull
	}
	if err := parse(body); err != nil {
		in.room.Release(size)
		return nil, server.Refusal(http.StatusBadRequest, "the request is malformed: %.200s", err.Error())
	}
	return func() { in.room.Release(size) }, nil
}

// decompress returns more than limit bytes if there are, but not many more.
func decompress(packed []byte, limit int64) ([]byte, error) {
	decoder, err := zstd.NewReader(bytes.NewReader(packed), zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(8<<20), zstd.WithDecoderLowmem(true))
	if err != nil {
		return nil, err
	}
	defer decoder.Close()
	return io.ReadAll(io.LimitReader(decoder, limit+1))
}

// decode passes over fields that it does not know, which a newer agent may send.
func decode[T any](plain []byte, most int) (values []*T, err error) {
	for decoder := json.NewDecoder(bytes.NewReader(plain)); ; {
		value := new(T)
		switch err := decoder.Decode(value); {
		case errors.Is(err, io.EOF) && len(values) > 0:
			return values, nil
		case errors.Is(err, io.EOF):
			return nil, errors.New("it is empty")
		case err != nil:
			return nil, err
		case len(values) == most:
			return nil, fmt.Errorf("it has more than %d objects", most)
		}
		values = append(values, value)
	}
}
