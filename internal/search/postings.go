package search

import (
	"encoding/binary"
	"sort"
)

// maxEntries is how many entries a postingList can tell apart. Build leaves out any more.
const maxEntries = 1 << 24

// A postingList holds the entries that have a term, each as three bytes of its
// number and one of its posting. Storing differences would be smaller, but the branches that
// decode them cost more than the scoring. In a blob, a list is in order of field.
type postingList []byte

const postingBytes = 4

func (l postingList) append(entry int32, p posting) postingList {
	return binary.LittleEndian.AppendUint32(l, uint32(entry)<<8|uint32(p))
}

func (l postingList) len() int { return len(l) / postingBytes }

func (l postingList) at(i int) (entry int32, p posting) {
	v := binary.LittleEndian.Uint32(l[i*postingBytes:])
	return int32(v >> 8), posting(v)
}

func (l postingList) fieldAt(i int) field {
	_, p := l.at(i)
	return p.field()
}

// all yields each entry with its posting. In a damaged blob an entry may not exist.
func (l postingList) all(yield func(int32, posting) bool) {
	for len(l) >= postingBytes && yield(l.at(0)) {
		l = l[postingBytes:]
	}
}

// skipTo returns the list from the first entry that is wanted.
func (l postingList) skipTo(wanted []bool) postingList {
	for ; len(l) >= postingBytes; l = l[postingBytes:] {
		if entry, _ := l.at(0); int(entry) < len(wanted) && wanted[entry] {
			break
		}
	}
	return l
}

// byField returns a copy that is in order of field, and otherwise as l is.
func (l postingList) byField() postingList {
	sorted := make(postingList, 0, len(l))
	for _, i := range groupBy(l.len(), int(fieldCount), func(i int) int32 { return int32(l.fieldAt(i)) }).values {
		sorted = sorted.append(l.at(int(i)))
	}
	return sorted
}

// through returns the start of a list in order of field, up to and including last.
func (l postingList) through(last field) postingList {
	return l[:postingBytes*sort.Search(l.len(), func(i int) bool { return l.fieldAt(i) > last })]
}

// postingsOf returns the entries that an expansion matches.
func (x *Index) postingsOf(s expansion) postingList {
	list := postingList(x.postings.at(s.term))
	if s.nameOnly {
		return list.through(fileField)
	}
	return list
}
