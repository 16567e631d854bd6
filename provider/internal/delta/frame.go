package delta

import (
	"encoding/binary"
	"slices"
)

// The format is that of RFC 8878, whose terms this file and the next two use.
const (
	maxBlockSize = 128 << 10
	// No sequence is longer than its match, so this leaves room for a block's headers and tables.
	maxBlockContent = maxBlockSize - 1<<10

	rawBlock        = 0
	compressedBlock = 2
)

// The magic number, a descriptor that announces four bytes of content size, and a
// window of 32 MiB, within which the whole dictionary stays in reach.
var frameHeader = []byte{0x28, 0xb5, 0x2f, 0xfd, 0x80, (25 - 10) << 3}

// A frame is a zstd frame under construction, whose matches all point into the dictionary.
type frame struct {
	out            []byte
	dictionarySize int
	content        int // bytes that it expands to
	repeats        [3]int

	// The open block.
	blockStart int // as an offset in the content
	literals   []byte
	unclaimed  int // literals since the last sequence
	sequences  []sequence
}

func (f *frame) reset(dictionarySize int) {
	*f = frame{
		out:            append(append(f.out[:0], frameHeader...), 0, 0, 0, 0),
		dictionarySize: dictionarySize,
		repeats:        [3]int{1, 4, 8},
		literals:       f.literals[:0],
		sequences:      f.sequences[:0],
	}
}

// reserve makes sure that the next n bytes of content fit in the open block.
func (f *frame) reserve(n int) {
	if f.content-f.blockStart+n > maxBlockContent {
		f.closeBlock(0)
	}
}

func (f *frame) literal(data []byte) {
	f.literals = append(f.literals, data...)
	f.unclaimed += len(data)
	f.content += len(data)
}

// match copies length bytes from a position in the dictionary.
func (f *frame) match(from, length int) {
	offset := f.content + f.dictionarySize - from
	// Values 1 to 3 name a recent offset. Right after a match the latest would be
	// pointless, so the names shift by one.
	skipped := 0
	if f.unclaimed == 0 {
		skipped = 1
	}
	value, evicted := offset+3, len(f.repeats)-1
	if i := slices.Index(f.repeats[skipped:], offset); i >= 0 {
		value, evicted = i+1, i+skipped
	}
	copy(f.repeats[1:], f.repeats[:evicted])
	f.repeats[0] = offset

	f.sequences = append(f.sequences, newSequence(f.unclaimed, value, length))
	f.unclaimed = 0
	f.content += length
}

func (f *frame) finish() []byte {
	f.closeBlock(1)
	binary.LittleEndian.PutUint32(f.out[len(frameHeader):], uint32(f.content))
	return f.out
}

func (f *frame) closeBlock(last int) {
	header := len(f.out)
	f.out = appendUint24(f.out, 0)
	kind := rawBlock
	if len(f.sequences) == 0 {
		f.out = append(f.out, f.literals...)
	} else {
		const rawLiteralsWithLongSize = 0b1100
		kind = compressedBlock
		f.out = append(appendUint24(f.out, len(f.literals)<<4|rawLiteralsWithLongSize), f.literals...)
		f.out = appendSequences(f.out, f.sequences)
	}
	appendUint24(f.out[:header], (len(f.out)-header-3)<<3|kind<<1|last)
	f.blockStart, f.literals, f.unclaimed, f.sequences = f.content, f.literals[:0], 0, f.sequences[:0]
}

func appendUint24(out []byte, n int) []byte { return append(out, byte(n), byte(n>>8), byte(n>>16)) }
