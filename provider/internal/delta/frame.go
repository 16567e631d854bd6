package delta

import (
	"encoding/binary"
	"math/bits"
	"slices"
)

// The format is that of RFC 8878, whose terms this file and entropy.go use.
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
	blockStart      int // as an offset in the content
	literals        []byte
	pendingLiterals int // literals since the last sequence
	sequences       []sequence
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
	f.pendingLiterals += len(data)
	f.content += len(data)
}

// match copies length bytes from a position in the dictionary.
func (f *frame) match(from, length int) {
	offset := f.content + f.dictionarySize - from
	// Values 1 to 3 name a recent offset. Right after a match the latest would be
	// pointless, so the names shift by one.
	skipped := 0
	if f.pendingLiterals == 0 {
		skipped = 1
	}
	value, evicted := offset+3, len(f.repeats)-1
	if i := slices.Index(f.repeats[skipped:], offset); i >= 0 {
		value, evicted = i+1, i+skipped
	}
	copy(f.repeats[1:], f.repeats[:evicted])
	f.repeats[0] = offset

	f.sequences = append(f.sequences, newSequence(f.pendingLiterals, value, length))
	f.pendingLiterals = 0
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
	f.blockStart = f.content
	f.literals = f.literals[:0]
	f.pendingLiterals = 0
	f.sequences = f.sequences[:0]
}

func appendUint24(out []byte, n int) []byte { return append(out, byte(n), byte(n>>8), byte(n>>16)) }

// The fields of a sequence, in the order of their tables.
const (
	literalsField = iota
	offsetField
	matchField
	fields
)

// A code is a symbol for the entropy coder, and plain bits that choose a value within the symbol's range.
type code struct {
	symbol, width uint8
	extra         uint32
}

// A sequence takes some literals, then copies a match.
type sequence [fields]code

// A codeTable maps lengths to codes. Its first symbols stand for one length each, and the rest for ranges.
type codeTable struct {
	exact  int
	widths []uint8
}

var (
	literalsCodes = codeTable{16, []uint8{1, 1, 1, 1, 2, 2, 3, 3, 4, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16}}
	matchCodes    = codeTable{32, []uint8{1, 1, 1, 1, 2, 2, 3, 3, 4, 4, 5, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16}}

	maxAccuracy = [fields]int{literalsField: 9, offsetField: 8, matchField: 9}
)

func (s codeTable) code(n int) code {
	if n < s.exact {
		return code{symbol: uint8(n)}
	}
	n -= s.exact
	i := 0
	for ; n >= 1<<s.widths[i]; i++ {
		n -= 1 << s.widths[i]
	}
	return code{uint8(s.exact + i), s.widths[i], uint32(n)}
}

func newSequence(literals, offsetValue, matchLength int) sequence {
	const shortestMatch = 3
	width := uint8(bits.Len(uint(offsetValue)) - 1)
	return sequence{
		literalsField: literalsCodes.code(literals),
		offsetField:   {width, width, uint32(offsetValue - 1<<width)},
		matchField:    matchCodes.code(matchLength - shortestMatch),
	}
}

// appendSequences writes the sequences section of a block. Matches of at least
// minRepeat bytes keep the count within what two bytes can say.
func appendSequences(out []byte, sequences []sequence) []byte {
	if n := len(sequences); n < 128 {
		out = append(out, byte(n))
	} else {
		out = append(out, byte(n>>8|0x80), byte(n))
	}

	var tables [fields]entropyTable
	modes := len(out)
	out = append(out, 0)
	for field := range tables {
		var counts [maxSymbols]int
		for _, s := range sequences {
			counts[s[field].symbol]++
		}
		tables[field].fit(&counts, len(sequences), maxAccuracy[field])
		out[modes] |= tables[field].mode() << (6 - 2*field)
		out = tables[field].appendDescription(out)
	}

	// The decoder reads the bits from the end, so everything is written in reverse.
	w := bitWriter{out: out}
	for i, s := range slices.Backward(sequences) {
		for _, field := range [...]int{offsetField, matchField, literalsField} {
			if i == len(sequences)-1 {
				tables[field].start(s[field].symbol)
			} else {
				tables[field].encode(s[field].symbol, &w)
			}
		}
		for _, field := range [...]int{literalsField, matchField, offsetField} {
			w.write(int(s[field].extra), int(s[field].width))
		}
	}
	for _, field := range [...]int{matchField, offsetField, literalsField} {
		w.write(tables[field].state, tables[field].accuracy)
	}
	w.write(1, 1)
	return w.close()
}
