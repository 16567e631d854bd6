package delta

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"
)

const (
	// Every stride-th position of the window is indexed, by its next keySize bytes.
	stride  = 16
	keySize = 16

	// A match costs about two bytes when it continues a recent one, and five otherwise.
	minRepeat = 6
	minMatch  = 24

	// A table entry holds a position, and below it more bits of the key's hash,
	// which rule out most false candidates without a look at the window.
	tagBits = 11
	tagMask = 1<<tagBits - 1
)

// A matcher finds parts of new data in the window, a ring over the old data.
type matcher struct {
	window []byte
	loaded int64 // old bytes read so far
	table  []uint32

	// recent holds the window positions that would continue the last few matches at the
	// next byte of new data. A rebuild changes a few bytes and then goes on as before.
	recent [3]int
}

func (m *matcher) reset(windowSize int) {
	entries := 1 << bits.Len(uint(windowSize/stride))
	m.window = slices.Grow(m.window[:0], windowSize)[:windowSize]
	m.table = slices.Grow(m.table[:0], entries)[:entries]
	clear(m.table)
	m.loaded = 0
	m.recent = [3]int{}
}

// key returns the table entry for the next keySize bytes of data, and the tag that an entry for them has.
func (m *matcher) key(data []byte) (slot *uint32, tag uint32) {
	first, second := binary.LittleEndian.Uint64(data), binary.LittleEndian.Uint64(data[8:])
	high, low := bits.Mul64(first^0x9e3779b97f4a7c15, second^0xc2b2ae3d27d4eb4f)
	hash := high ^ low
	return &m.table[int(hash>>tagBits&0xffffff)&(len(m.table)-1)], uint32(hash) & tagMask
}

// index takes note of freshly loaded bytes. Entries for what they replaced
// stay, and do no harm, since every candidate is compared.
func (m *matcher) index(offset, size int) {
	for at := (offset + stride - 1) / stride * stride; at+keySize <= offset+size; at += stride {
		slot, tag := m.key(m.window[at:])
		*slot = uint32(at/stride)<<tagBits | tag
	}
	m.loaded += int64(size)
}

// expect says that the next new byte probably matches this position of the old data.
func (m *matcher) expect(position int64) {
	if len(m.window) > 0 {
		m.addRecent(int(position % int64(len(m.window))))
	}
}

func (m *matcher) addRecent(start int) {
	if start != m.recent[0] {
		if start != m.recent[1] {
			m.recent[2] = m.recent[1]
		}
		m.recent[1], m.recent[0] = m.recent[0], start
	}
}

// encode writes a block to the frame. If most of it matched, it also
// returns the position in the old data that corresponds to its start.
func (m *matcher) encode(block []byte, to *frame) (start int64, found bool) {
	var written, matched, longest int
	for at := 0; at+keySize <= len(block) && len(m.window) > 0; {
		from, length := m.find(block, at)
		if length == 0 {
			// The longer nothing has matched, the more is skipped. Only every stride-th position
			// is indexed, so the step is odd: it then reaches such a position within stride steps.
			at += 1 + 2*min((at-written)>>9, 15)
			continue
		}
		// A match that was found late may begin earlier.
		for at > written && from > 0 && block[at-1] == m.window[from-1] {
			at, from, length = at-1, from-1, length+1
		}
		to.literal(block[written:at])
		to.match(from, length)
		m.addRecent(m.wrap(from - at))
		matched += length
		if length > longest {
			longest = length
			start = m.position(from) - int64(at)
		}
		at += length
		written = at
	}
	to.literal(block[written:])
	for i := range m.recent {
		m.recent[i] = m.wrap(m.recent[i] + len(block))
	}
	return start, matched > len(block)/2
}

// find returns the best match for block[at:], or a length of zero.
func (m *matcher) find(block []byte, at int) (from, length int) {
	rest := block[at:]
	head := binary.LittleEndian.Uint32(rest)
	for _, start := range m.recent {
		candidate := m.wrap(start + at)
		if candidate+4 > len(m.window) || binary.LittleEndian.Uint32(m.window[candidate:]) != head {
			continue
		}
		if n := commonPrefix(rest, m.window[candidate:]); n >= minRepeat && n > length {
			from, length = candidate, n
		}
	}
	if length >= minMatch {
		return from, length
	}
	if slot, tag := m.key(rest); *slot&tagMask == tag {
		candidate := int(*slot>>tagBits) * stride
		n := commonPrefix(rest, m.window[candidate:])
		if n >= keySize && n+commonSuffix(block[max(at-stride, 0):at], m.window[:candidate]) >= minMatch+length {
			return candidate, n
		}
	}
	return from, length
}

func (m *matcher) wrap(offset int) int {
	size := len(m.window)
	if uint(offset) < uint(size) || size == 0 {
		return offset
	}
	return (offset%size + size) % size
}

// position returns where in the old data a byte of the window came from.
func (m *matcher) position(offset int) int64 {
	oldest := m.loaded - int64(len(m.window))
	return oldest + int64(m.wrap(offset-int(oldest%int64(len(m.window)))))
}

func commonPrefix(a, b []byte) int {
	const step = 256
	limit, n := min(len(a), len(b)), 0
	for ; n+8 <= limit; n += 8 {
		// After a long match, a longer one is likely, and bytes.Equal compares faster than this loop.
		for n >= step && n+step+8 <= limit && n%step == 0 && bytes.Equal(a[n:n+step], b[n:n+step]) {
			n += step
		}
		if diff := binary.LittleEndian.Uint64(a[n:]) ^ binary.LittleEndian.Uint64(b[n:]); diff != 0 {
			return n + bits.TrailingZeros64(diff)/8
		}
	}
	for n < limit && a[n] == b[n] {
		n++
	}
	return n
}

func commonSuffix(a, b []byte) (n int) {
	for n < len(a) && n < len(b) && a[len(a)-1-n] == b[len(b)-1-n] {
		n++
	}
	return n
}
