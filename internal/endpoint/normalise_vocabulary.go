package endpoint

import (
	"strings"
	"sync"
	"sync/atomic"

	"github.com/zeebo/xxh3"

	"github.com/probe/probe/internal/dwarf"
	"github.com/probe/probe/internal/static"
)

// vocabulary is the words that a program's author wrote, by their hashes. They are
// the same for every process of a build, and none of them came from a request.
type vocabulary struct {
	// inPaths has the words of the program's own code, and the segments of the paths in its data.
	// Other data is left out: a library's tables hold too many words that are also people's names.
	inPaths map[uint64]bool
	// all has every word, including the names of gRPC's services and methods.
	all map[uint64]bool
}

func newVocabulary(inCode, inData []string) *vocabulary {
	v := &vocabulary{inPaths: map[uint64]bool{}, all: map[uint64]bool{}}
	add := func(text string, own bool) {
		if _, path := splitMethod(text); strings.HasPrefix(path, "/") {
			text = path
		}
		if strings.ContainsAny(text, " \t\n") {
			return
		}
		// A hand-written router may match with a regular expression.
		text = strings.TrimSuffix(strings.TrimPrefix(text, "^"), "$")
		for word := range strings.SplitSeq(PathOf(text), "/") {
			v.all[xxh3.HashString(word)] = true
			if own || strings.HasPrefix(text, "/") {
				v.inPaths[xxh3.HashString(word)] = true
			}
		}
	}
	for _, text := range inCode {
		add(text, true)
	}
	for _, text := range inData {
		add(text, false)
	}
	return v
}

// programWords reads a program's vocabulary when it is first needed, which takes a
// tenth of a second in a large one. A nil one knows no words.
type programWords struct {
	read   func() *vocabulary
	wanted atomic.Bool // a request has come that no pattern names
}

func wordsOf(bin *dwarf.Binary) *programWords {
	return &programWords{read: sync.OnceValue(func() *vocabulary {
		inCode, inData, _ := static.Strings(bin) // a word that could not be read is only masked
		return newVocabulary(inCode, inData)
	})}
}

// prepare reads the words if they are about to be needed. It takes no lock, so that
// requests can go on being read meanwhile.
func (p *programWords) prepare() {
	if p != nil && p.wanted.Load() {
		p.read()
	}
}

func (p *programWords) hasInPath(word string) bool {
	return p != nil && p.read().inPaths[xxh3.HashString(word)]
}

func (p *programWords) hasRPC(path string) bool {
	service, method, _ := strings.Cut(path[1:], "/")
	return p != nil && p.read().all[xxh3.HashString(service)] && p.read().all[xxh3.HashString(method)]
}
