// Package cursor reads DWARF's encodings of numbers from bytes that are not trusted.
package cursor

// Cursor is a position in little-endian data. A read past the end fails it. From
// then on it yields zeros, so that a caller needs to check only once, at the end.
type Cursor struct {
	Data   []byte
	Pos    int
	Failed bool
}

// Left returns how many bytes remain.
func (c *Cursor) Left() int { return len(c.Data) - c.Pos }

// Fail marks the data as damaged, and moves to its end.
func (c *Cursor) Fail() { c.Pos, c.Failed = len(c.Data), true }

// Bytes reads n bytes.
func (c *Cursor) Bytes(n uint64) []byte {
	if n > uint64(c.Left()) {
		c.Fail()
		return nil
	}
	c.Pos += int(n)
	return c.Data[c.Pos-int(n) : c.Pos]
}

// Byte reads one byte.
func (c *Cursor) Byte() byte {
	if c.Pos == len(c.Data) {
		c.Fail()
		return 0
	}
	c.Pos++
	return c.Data[c.Pos-1]
}

// Unsigned reads a number of width bytes, at most eight.
func (c *Cursor) Unsigned(width int) (v uint64) {
	for i, b := range c.Bytes(uint64(width)) {
		v |= uint64(b) << (8 * i)
	}
	return v
}

// Signed is Unsigned for a number in two's complement.
func (c *Cursor) Signed(width int) int64 {
	unused := 64 - 8*width
	return int64(c.Unsigned(width)) << unused >> unused
}

// ULEB reads an unsigned LEB128 number.
func (c *Cursor) ULEB() uint64 {
	v, _ := c.leb()
	return v
}

// SLEB reads a signed LEB128 number.
func (c *Cursor) SLEB() int64 {
	v, bits := c.leb()
	unused := max(64-bits, 0)
	return int64(v) << unused >> unused
}

// leb reads a LEB128 number, and says how many bits it had.
func (c *Cursor) leb() (v uint64, bits int) {
	for bits < 64 {
		b := c.Byte()
		v, bits = v|uint64(b&0x7f)<<bits, bits+7
		if b < 0x80 {
			return v, bits
		}
	}
	c.Fail()
	return 0, 64
}
