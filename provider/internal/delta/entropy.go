package delta

import (
	"math/bits"
	"slices"
)

const (
	maxSymbols  = 53
	minAccuracy = 5
	maxStates   = 1 << 9

	singleSymbolMode = 1
	describedMode    = 2
)

// An entropyTable is the finite state entropy coder of one field in one block.
// A field with a single symbol has an accuracy of zero and costs no bits.
type entropyTable struct {
	accuracy   int
	normalized [maxSymbols]int // each symbol's number of states, 1<<accuracy in all
	first      [maxSymbols]int // where its states begin in states
	states     [maxStates]uint16
	state      int
}

// fit builds the table for symbols that occur so often, total times in all.
func (t *entropyTable) fit(counts *[maxSymbols]int, total, maxAccuracy int) {
	symbols := 0
	for _, count := range counts {
		symbols += min(count, 1)
	}
	if symbols > 1 {
		t.accuracy = min(max(bits.Len(uint(total))-2, bits.Len(uint(symbols)), minAccuracy), maxAccuracy)
	}
	size := 1 << t.accuracy

	spare := size
	for symbol, count := range counts {
		if count > 0 {
			t.normalized[symbol] = max((count*size+total/2)/total, 1)
			spare -= t.normalized[symbol]
		}
	}
	// The counts must add up to size. The commonest symbols absorb the rounding error, where it costs least.
	for spare != 0 {
		change := max(spare, -1)
		t.normalized[slices.Index(t.normalized[:], slices.Max(t.normalized[:]))] += change
		spare -= change
	}

	// Spread the symbols over the states as the decoder will, then list each symbol's states in order.
	var symbolOf [maxStates]uint8
	state, listed := 0, 0
	for symbol, count := range t.normalized {
		t.first[symbol] = listed
		listed += count
		for range count {
			symbolOf[state] = uint8(symbol)
			state = (state + size>>1 + size>>3 + 3) & (size - 1)
		}
	}
	next := t.first
	for state, symbol := range symbolOf[:size] {
		t.states[next[symbol]] = uint16(state)
		next[symbol]++
	}
}

func (t *entropyTable) mode() byte {
	if t.accuracy == 0 {
		return singleSymbolMode
	}
	return describedMode
}

func (t *entropyTable) appendDescription(out []byte) []byte {
	if t.accuracy == 0 {
		return append(out, byte(slices.Index(t.normalized[:], 1)))
	}
	w := bitWriter{out: out}
	w.write(t.accuracy-minAccuracy, 4)
	for symbol, left := 0, 1<<t.accuracy; left > 0; symbol++ {
		// A value from 0 to left+1. The smallest ones take a bit less.
		value, width := t.normalized[symbol]+1, bits.Len(uint(left+1))
		switch short := 1<<width - 1 - (left + 1); {
		case value < short:
			w.write(value, width-1)
		case value < 1<<(width-1):
			w.write(value, width)
		default:
			w.write(value+short, width)
		}
		left -= t.normalized[symbol]

		if t.normalized[symbol] == 0 {
			zeros := slices.IndexFunc(t.normalized[symbol+1:], func(count int) bool { return count > 0 })
			symbol += zeros
			for ; zeros >= 3; zeros -= 3 {
				w.write(3, 2)
			}
			w.write(zeros, 2)
		}
	}
	return w.close()
}

// start sets the state in which the decoder ends.
func (t *entropyTable) start(symbol uint8) { t.state = int(t.states[t.first[symbol]]) }

// encode steps back to a state of the symbol, writing the bits that lead from there to the present one.
func (t *entropyTable) encode(symbol uint8, w *bitWriter) {
	count, x := t.normalized[symbol], t.state+1<<t.accuracy
	width := bits.Len(uint(x)) - bits.Len(uint(count))
	if x>>width < count {
		width--
	}
	w.write(x&(1<<width-1), width)
	t.state = int(t.states[t.first[symbol]+x>>width-count])
}

// A bitWriter fills each byte from its lowest bit.
type bitWriter struct {
	out     []byte
	pending uint64
	count   int
}

func (w *bitWriter) write(value, width int) {
	w.pending |= uint64(value) << w.count
	for w.count += width; w.count >= 8; w.count -= 8 {
		w.out = append(w.out, byte(w.pending))
		w.pending >>= 8
	}
}

func (w *bitWriter) close() []byte {
	w.write(0, -w.count&7)
	return w.out
}
