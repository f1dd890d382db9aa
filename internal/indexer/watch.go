package indexer

import (
	"context"
	"os"
	"syscall"
	"time"

	"github.com/probe/probe/internal/access"
	"github.com/probe/probe/internal/api"
	"github.com/probe/probe/internal/static/source"
)

// watchEvery is how often a binary and its source are looked at. Polling sees
// through renames, bind mounts and network file systems, which inotify does not.
const watchEvery = 500 * time.Millisecond

// version tells whether a binary or its source has been written to.
type version struct {
	inode   uint64
	size    int64
	changed syscall.Timespec
	source  string
}

// Watch indexes a binary now, and again after each rebuild and each edit of its
// source, until ctx ends. It passes each outcome to tell. Only a failure of
// the first ends it, since a later one may be a build that is half written.
func Watch(ctx context.Context, b api.Backend, user access.User, req api.IndexRequest, tell func(*api.IndexReply, error)) error {
	var sourceDir string
	look := func() (v version) {
		_ = user.Do(func() error {
			info, err := os.Stat(req.Path)
			if err == nil {
				stat := info.Sys().(*syscall.Stat_t)
				v = version{inode: stat.Ino, size: stat.Size, changed: stat.Ctim}
			}
			if sourceDir != "" {
				v.source = source.Stamp(sourceDir)
			}
			return nil
		})
		return v
	}
	for first := true; ; first = false {
		indexed := look()
		reply, err := api.IndexBinary.On(ctx, b, req)
		switch {
		case ctx.Err() != nil:
			return nil
		case err != nil && first:
			return err
		case err == nil && reply.SourceDir != "":
			sourceDir, indexed.source = reply.SourceDir, reply.SourceStamp
		}
		if first || err != nil || !reply.Unchanged || reply.Switched {
			tell(reply, err)
		}
		// Wait for a change, and then for the writing to stop.
		for previous, now := indexed, indexed; now == indexed || now != previous || now.inode == 0; previous, now = now, look() {
			select {
			case <-ctx.Done():
				return nil
			case <-time.After(watchEvery):
			}
		}
	}
}
