package indexer

import (
	"sync"
	"time"

	"github.com/probe/probe/internal/concurrent"
	"github.com/probe/probe/internal/search"
	"github.com/probe/probe/internal/static"
	"github.com/probe/probe/internal/store"
)

// cacheFor is how long a long-lived engine keeps static data that nobody asks for.
const cacheFor = 5 * time.Minute

// Cache keeps what is slow to read of the build that was queried last. Its zero value is
// empty. It serves one store.
type Cache struct {
	functions concurrent.Cache[indexVersion, []static.Function]
	search    concurrent.Cache[indexVersion, *search.Index]
	// ownCode has, by indexVersion, the own code of builds that were indexed without it.
	// Finding it takes the whole graph, so a process does that once.
	ownCode sync.Map
}

type indexVersion struct {
	buildID    string
	generation int
}

func versionOf(build store.BuildRecord) indexVersion { return indexVersion{build.ID, build.Generation} }

// Functions returns a build's functions, sorted by name. The caller must not change them.
func (c *Cache) Functions(tx store.Reader, build store.BuildRecord) ([]static.Function, error) {
	return c.functions.Load(versionOf(build), cacheFor, func() ([]static.Function, error) { return tx.Functions(build.ID) })
}

// SearchIndex returns a build's search index.
func (c *Cache) SearchIndex(tx store.Reader, build store.BuildRecord) (*search.Index, error) {
	return c.search.Load(versionOf(build), cacheFor, func() (*search.Index, error) { return loadSearchIndex(tx, build.ID) })
}

// KeptSearchIndex is SearchIndex for a caller that has no transaction.
func (c *Cache) KeptSearchIndex(build store.BuildRecord) (_ *search.Index, kept bool) {
	return c.search.Get(versionOf(build))
}

// loadSearchIndex opens the stored index. One that another version of probe
// wrote is made again, in memory, from the build's static data.
func loadSearchIndex(tx store.Reader, buildID string) (*search.Index, error) {
	stored, err := tx.SearchIndex(buildID)
	if err != nil {
		return nil, err
	}
	if index, err := search.Open(stored); err == nil {
		return index, nil
	}
	whole, err := tx.Index(buildID)
	if err != nil {
		return nil, err
	}
	return search.Open(search.Build(whole))
}

// CompleteOwn gives a build its own code, if an earlier release has indexed it or an
// older agent has sent it. That is found from its stored functions.
func (c *Cache) CompleteOwn(tx store.Reader, build *store.BuildRecord) error {
	if !build.Indexed || build.OwnCode != "" {
		return nil
	}
	key := versionOf(*build)
	found, known := c.ownCode.Load(key)
	if !known {
		index, err := tx.Graph(build.ID)
		if err != nil {
			return err
		}
		found = index.FindOwnCode(nil)
		c.ownCode.Store(key, found)
	}
	build.OwnCode = found.(string)
	return nil
}
