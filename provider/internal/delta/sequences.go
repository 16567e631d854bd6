package delta

import (
	"math/bits"
	"slices"
)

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

// A scale maps lengths to codes. Its first symbols stand for one length each, and the rest for ranges.
type scale struct {
	exact  int
	widths []uint8
}

var (
	literalsScale = scale{16, []uint8{1, 1, 1, 1, 2, 2, 3, 3, 4, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16}}
	matchScale    = scale{32, []uint8{1, 1, 1, 1, 2, 2, 3, 3, 4, 4, 5, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16}}

	maxAccuracy = [fields]int{literalsField: 9, offsetField: 8, matchField: 9}
)

func (s scale) code(n int) code {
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
		literalsField: literalsScale.code(literals),
		offsetField:   {width, width, uint32(offsetValue - 1<<width)},
		matchField:    matchScale.code(matchLength - shortestMatch),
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
