package endpoint

import (
	"maps"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"
)

const (
	// idSegment replaces a segment that is not known to be part of a route, and restSegment replaces
	// any number of further ones.
	idSegment   = "{id}"
	restSegment = "{rest...}"
	// unknownRPC is the path of a gRPC method that is not known to exist.
	unknownRPC = "/{service}/{method}"

	// A word that is not in the program is kept once enough requests have had it.
	usualWordRequests = 5  // for one of usualWords
	newWordRequests   = 20 // for another word
	// A word that follows another is often somebody's name. It needs more requests than a page
	// that polls would send in a while.
	nestedWordRequests = 200
	// A position that shows more than maxWords different words holds values, and not the names of
	// operations.
	maxWords = 32
	maxDepth = 8
	// maxEvidence bounds the words and positions that are remembered.
	maxEvidence = 1 << 13
)

// normaliser names paths that have no route. Whatever a client sends may be somebody's
// name or a secret, so it keeps a word only on evidence that a programmer chose it.
// It remembers hashes, and no word of a request.
type normaliser struct {
	routed  map[string]bool // the words of known routes
	program *programWords

	words    map[uint64]wordEvidence
	wordsAt  map[uint64]uint8 // how many different words each position has shown
	accepted int              // how many words are accepted
	limit    int              // on size
}

// wordEvidence is what requests have shown of a word.
type wordEvidence struct {
	requests uint8
	// ids is a hash of the ids before the word in its first request, and varied is set once it has
	// followed other ids too. Until then, it may name something that belongs to one user.
	ids      uint32
	varied   bool
	accepted bool // never cleared, so that names stay the same
}

// A requestedPath is a path, and how many requests for it were answered as found.
type requestedPath struct {
	path     string
	cut, rpc bool
	spaced   bool // it stands for the words of a span's name
	requests int
}

// A pathWord is a segment, as far as it can be judged without other requests.
type pathWord struct {
	text string
	// minRequests is how many requests must have the word. It is zero if the text is final.
	minRequests int
	// position is a hash of where it stands, or zero if any number of words may stand there.
	position uint64
	ids      uint32 // as in wordEvidence; zero if there are none
}

func newNormaliser() normaliser { return normaliser{limit: maxEvidence} }

func (n *normaliser) size() int { return len(n.words) + len(n.wordsAt) }

// keepWordsOf makes the words of a route known.
func (n *normaliser) keepWordsOf(r *route) {
	if n.routed == nil {
		n.routed = map[string]bool{}
	}
	for _, s := range r.segments {
		n.routed[s.text] = true
	}
}

// parse splits a path into words. It returns nil if it is not a path.
func (n *normaliser) parse(s requestedPath) (words []pathWord) {
	path, cut := s.path, s.cut
	if s.rpc || !cut && isRPCPath(path) {
		return []pathWord{{text: path[1:], minRequests: usualWordRequests * int(bit(!n.program.hasRPC(path)))}}
	}
	// The path has been decoded, so these come only from a client that escaped them.
	if i := strings.IndexAny(path, "?#"); i >= 0 {
		path, cut = path[:i], false
	}
	segments := split(path)
	cut = cut && len(segments) > 0 || len(segments) > maxDepth
	if cut {
		segments = segments[:min(len(segments)-1, maxDepth-1)]
	}
	var previous string // empty at the root, and after an id
	var position, ids uint64
	for _, text := range segments {
		w := pathWord{text: text, position: position + 1, ids: uint32(ids)}
		switch {
		case text == "" || n.routed[text] || isVersion(text):
		case looksLikeID(text):
			w.text = idSegment
		case n.program.hasInPath(text):
		case isUsual(text):
			w.minRequests, w.position, w.ids = usualWordRequests, 0, 0
		case precedesValue(previous) || !looksLikeRouteWord(text):
			w.text = idSegment
		case previous == "" || isNamespace(previous):
			w.minRequests = newWordRequests
		default:
			w.minRequests = nestedWordRequests
		}
		if isNamespace(previous) {
			w.position = 0
		}
		if w.text == idSegment {
			previous, position, ids = "", position+1, xxh3.HashStringSeed(text, ids)|1
		} else {
			previous, position = text, xxh3.HashString(text)
		}
		words = append(words, w)
	}
	if cut {
		words = append(words, pathWord{text: restSegment})
	}
	return words
}

// isRPCPath reports whether an HTTP request's path is a call such as /shop.Cart/Add.
func isRPCPath(path string) bool {
	last := strings.LastIndexByte(path, '/')
	dot := strings.LastIndexByte(path[:max(last, 0)], '.')
	isCapital := func(i int) bool { return 'A' <= path[i] && path[i] <= 'Z' }
	return dot > 0 && grpcPath.MatchString(path) && isCapital(dot+1) && isCapital(last+1)
}

// observe learns from requests. It first counts the words at each position, so that no word is
// accepted which the same requests show to be one value among many.
func (n *normaliser) observe(paths []requestedPath) {
	parsed := make([][]pathWord, len(paths))
	for i, s := range paths {
		parsed[i] = n.parse(s)
		for _, w := range parsed[i] {
			n.countPosition(w)
		}
	}
	for i, words := range parsed {
		for j, w := range words {
			if w.minRequests > 0 && n.wordsAt[w.position] <= maxWords && !slices.ContainsFunc(words[:j], func(other pathWord) bool { return other.text == w.text }) {
				n.count(w, paths[i].requests)
			}
		}
	}
}

func (n *normaliser) countPosition(w pathWord) {
	if w.position == 0 || w.minRequests == 0 && w.text != idSegment || n.wordsAt[w.position] > maxWords {
		return
	}
	if _, seen := n.words[xxh3.HashString(w.text)]; !seen && n.makeRoom() {
		n.wordsAt[w.position]++
		if w.text != idSegment {
			n.count(w, 0)
		}
	}
}

func (n *normaliser) count(w pathWord, requests int) {
	key := xxh3.HashString(w.text)
	e, seen := n.words[key]
	if e.accepted || !seen && !n.makeRoom() {
		return
	} else if !seen {
		e.ids = w.ids
	}
	e.requests = uint8(min(int(e.requests)+requests, nestedWordRequests))
	e.varied = e.varied || w.ids == 0 || w.ids != e.ids
	if int(e.requests) >= w.minRequests && e.varied && n.accepted < n.limit/2 {
		e.accepted = true
		n.accepted++
	}
	n.words[key] = e
}

// makeRoom reports whether one more entry fits. At the limit it forgets the rarest
// words, and all that are undecided if that is not enough.
func (n *normaliser) makeRoom() bool {
	if n.words == nil {
		n.words, n.wordsAt = map[uint64]wordEvidence{}, map[uint64]uint8{}
	}
	if n.size() < n.limit {
		return true
	}
	maps.DeleteFunc(n.words, func(_ uint64, e wordEvidence) bool { return !e.accepted && e.requests <= 1 })
	maps.DeleteFunc(n.wordsAt, func(_ uint64, words uint8) bool { return words <= maxWords })
	if n.size() > n.limit*3/4 {
		maps.DeleteFunc(n.words, func(_ uint64, e wordEvidence) bool { return !e.accepted })
		clear(n.wordsAt)
	}
	return n.size() < n.limit
}

// name returns a path with only the words that are known to be part of a route.
func (n *normaliser) name(s requestedPath) string {
	words := n.parse(s)
	if words == nil {
		return "*" // as in OPTIONS *, or a CONNECT
	}
	var name strings.Builder
	for _, w := range words {
		if w.minRequests > 0 && !n.words[xxh3.HashString(w.text)].accepted {
			if strings.Contains(w.text, "/") {
				return unknownRPC
			}
			w.text = idSegment
		}
		name.WriteString("/" + w.text)
	}
	return name.String()
}
