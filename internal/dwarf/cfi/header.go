package cfi

import "sort"

// header is .eh_frame_hdr: the address of .eh_frame, and pairs of a function's
// start and the address of its description, sorted by the first.
type header struct {
	frames   uint64
	pairs    reader
	encoding byte
	width    int // of half a pair
	count    int // 0 if the pairs cannot be searched
}

// EHFrameAddr returns where .eh_frame is according to .eh_frame_hdr, which the
// program header PT_GNU_EH_FRAME finds in a file without section headers.
func EHFrameAddr(hdr []byte, hdrAddr uint64) (uint64, bool) {
	h := readHeader(hdr, hdrAddr)
	return h.frames, h.frames != 0
}

func readHeader(data []byte, addr uint64) header {
	r := reader{data: data, addr: addr}
	version, framesEncoding, countEncoding, pairEncoding := r.byte(), r.byte(), r.byte(), r.byte()
	h := header{frames: r.pointer(framesEncoding), encoding: pairEncoding, width: widthOf(pairEncoding)}
	if r.failed || version != 1 {
		return header{}
	}
	count := r.pointer(countEncoding)
	if !r.failed && h.width > 0 && count <= uint64(r.left()/(2*h.width)) {
		h.pairs, h.count = r, int(count)
	}
	return h
}

// search returns the address of the only description that can hold pc.
func (h *header) search(pc uint64) uint64 {
	after := sort.Search(h.count, func(i int) bool { return h.word(2*i) > pc })
	return h.word(2*max(after-1, 0) + 1)
}

func (h *header) word(i int) uint64 {
	r := h.pairs
	r.at += i * h.width
	return r.pointer(h.encoding)
}
