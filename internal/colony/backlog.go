package colony

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/fleet"
)

const (
	// entryName holds an entry's fields, so that no file need be opened to list them.
	entryName = "%020d-%d-%d-%d.zst"
	stateName = "agent.json"
	// block is the least room that a file takes on most file systems.
	block = 4096
)

// backlog keeps the flushes that the colony has not taken yet, each in a file.
type backlog struct {
	dir   string
	user  access.User
	limit int64

	mu      sync.Mutex
	entries []entry // oldest first
	bytes   int64
	next    int64
	state   backlogState
	dropped int64 // since the start
}

// backlogState outlasts the agent.
type backlogState struct {
	ID  string    `json:"agent"`
	Gap fleet.Gap `json:"gap,omitzero"`
	// Losing means that no flush has been delivered since the last was dropped.
	Losing bool `json:"losing,omitempty"`
}

type entry struct {
	sequence, plain int64
	from, to        int64 // Unix times of what it holds
	size            int64 // on the disk
}

func (e entry) name() string { return fmt.Sprintf(entryName, e.sequence, e.plain, e.from, e.to) }

func onDisk(size int64) int64 { return (size + block - 1) / block * block }

func openBacklog(dir string, user access.User, limit int64) (*backlog, error) {
	b := &backlog{dir: dir, user: user, limit: limit}
	if err := user.Do(b.load); err != nil {
		return nil, fmt.Errorf("the backlog for the colony: %w", err)
	}
	return b, nil
}

func (b *backlog) load() error {
	if err := os.MkdirAll(b.dir, 0o700); err != nil {
		return err
	}
	files, err := os.ReadDir(b.dir)
	if err != nil {
		return err
	}
	for _, file := range files {
		var e entry
		_, notEntry := fmt.Sscanf(file.Name(), entryName, &e.sequence, &e.plain, &e.from, &e.to)
		if info, err := file.Info(); err == nil && notEntry == nil && file.Name() == e.name() {
			e.size = onDisk(info.Size())
			b.entries, b.bytes, b.next = append(b.entries, e), b.bytes+e.size, e.sequence+1
		} else if strings.HasSuffix(file.Name(), partSuffix) {
			_ = os.Remove(filepath.Join(b.dir, file.Name()))
		}
	}
	// A new identity costs only a warning of a silent agent, for a while.
	if text, _ := os.ReadFile(filepath.Join(b.dir, stateName)); json.Unmarshal(text, &b.state) == nil && b.state.ID != "" {
		return nil
	}
	b.state.ID = rand.Text()
	return b.saveState()
}

const partSuffix = ".part"

// write makes a file whole or not at all.
func (b *backlog) write(name string, content []byte) error {
	path := filepath.Join(b.dir, name)
	file, err := os.OpenFile(path+partSuffix, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err = errors.Join(err, file.Sync(), file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		_ = os.Remove(file.Name())
	}
	return err
}

func (b *backlog) saveState() error {
	text, err := json.Marshal(b.state)
	return cmp.Or(err, b.write(stateName, text))
}

// add keeps a packed flush, and returns the entries that it pushed out, oldest first.
// After an error, it is the new one that is dropped.
func (b *backlog) add(frame []byte, e entry) (pushedOut []entry, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	e.sequence, e.size = b.next, onDisk(int64(len(frame)))
	b.next++
	if e.size > b.limit {
		return nil, fmt.Errorf("it takes %d bytes, which is more than all of colony.backlog_mb", e.size)
	}
	for room := b.limit - b.bytes; room < e.size; room += pushedOut[len(pushedOut)-1].size {
		pushedOut = append(pushedOut, b.entries[len(pushedOut)])
	}
	b.removeLocked(pushedOut)
	if err := b.user.Do(func() error { return b.write(e.name(), frame) }); err != nil {
		return pushedOut, err
	}
	b.entries, b.bytes = append(b.entries, e), b.bytes+e.size
	return pushedOut, nil
}

// oldest returns up to most entries that make one batch, and their frames joined.
// An entry that cannot be read has an error, and is returned alone.
func (b *backlog) oldest(most int) (entries []entry, frames []byte, err error) {
	const usualBatch = 8 << 20
	b.mu.Lock()
	defer b.mu.Unlock()
	var plain int64
	for _, e := range b.entries[:min(most, len(b.entries))] {
		plain += e.plain
		if plain > usualBatch && entries != nil {
			break
		}
		var frame []byte
		err := b.user.Do(func() (err error) {
			frame, err = os.ReadFile(filepath.Join(b.dir, e.name()))
			return err
		})
		if err != nil && entries == nil {
			return []entry{e}, nil, err
		} else if err != nil {
			break
		}
		entries, frames = append(entries, e), append(frames, frame...)
	}
	return entries, frames, nil
}

// remove forgets entries, of which some may have been pushed out meanwhile.
func (b *backlog) remove(entries []entry, delivered bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.removeLocked(entries)
	if delivered && b.state.Losing {
		b.state.Losing = false
		_ = b.user.Do(b.saveState) // or else the next gap is joined to this one
	}
}

func (b *backlog) removeLocked(entries []entry) {
	for _, e := range entries {
		if i := slices.Index(b.entries, e); i >= 0 {
			b.entries, b.bytes = slices.Delete(b.entries, i, i+1), b.bytes-e.size
			// A file that stays is sent again after a restart, and counts once.
			_ = b.user.Do(func() error { return os.Remove(filepath.Join(b.dir, e.name())) })
		}
	}
}

// recordLoss records that entries will never reach the colony. It returns the stretch that
// is missing, and whether they began it.
func (b *backlog) recordLoss(entries []entry) (gap fleet.Gap, began bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	g := &b.state.Gap
	began = !b.state.Losing
	if began {
		*g, b.state.Losing = fleet.Gap{From: time.Unix(entries[0].from, 0).UTC()}, true
	}
	for _, e := range entries {
		g.Flushes++
		g.From, g.To = time.Unix(min(e.from, g.From.Unix()), 0).UTC(), time.Unix(max(e.to, g.To.Unix()), 0).UTC()
	}
	b.dropped += int64(len(entries))
	_ = b.user.Do(b.saveState) // the log says it too
	return *g, began
}

// span returns the sequence number of the oldest entry that waits, and the one that
// the next will have.
func (b *backlog) span() (oldest, next int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.entries) == 0 {
		return b.next, b.next
	}
	return b.entries[0].sequence, b.next
}
