package cfi

import "sort"

// searchTable is .eh_frame_hdr: the address of .eh_frame, and pairs of a function's
// start and the address of its FDE, sorted by the first.
type searchTable struct {
	frames   uint64
	pairs    reader
	encoding byte
	width    int // of half a pair
	count    int // 0 if the pairs cannot be searched
}

// EHFrameAddr returns where .eh_frame is according to .eh_frame_hdr, which the
// program header PT_GNU_EH_FRAME finds in a file without section headers.
func EHFrameAddr(hdr []byte, hdrAddr uint64) (uint64, bool) {
	h := readSearchTable(hdr, hdrAddr)
	return h.frames, h.frames != 0
}

func readSearchTable(data []byte, addr uint64) searchTable {
	r := newReader(data, addr)
	version, framesEncoding, countEncoding, pairEncoding := r.Byte(), r.Byte(), r.Byte(), r.Byte()
	h := searchTable{frames: r.pointer(framesEncoding), encoding: pairEncoding, width: widthOf(pairEncoding)}
	if r.Failed || version != 1 {
		return searchTable{}
	}
	count := r.pointer(countEncoding)
	if !r.Failed && h.width > 0 && count <= uint64(r.Left()/(2*h.width)) {
		h.pairs, h.count = r, int(count)
	}
	return h
}

// search returns the address of the only FDE that can hold pc.
func (h *searchTable) search(pc uint64) uint64 {
	after := sort.Search(h.count, func(i int) bool { return h.word(2*i) > pc })
	return h.word(2*max(after-1, 0) + 1)
}

func (h *searchTable) word(i int) uint64 {
	r := h.pairs
	r.Pos += i * h.width
	return r.pointer(h.encoding)
}
