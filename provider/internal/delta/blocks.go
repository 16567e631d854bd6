package delta

import (
	"cmp"
	"math/bits"
	"slices"
)

// A block is a part of the old data whose sum is known.
type block struct {
	offset int64
	sum    uint32
	// nextSum is that of the block right after it, for a block in blockIndex.pairs.
	nextSum uint32
}

func comparePairs(a, b block) int {
	return cmp.Or(cmp.Compare(a.sum, b.sum), cmp.Compare(a.nextSum, b.nextSum), cmp.Compare(a.offset, b.offset))
}

// A blockIndex finds blocks of one size by their sums.
//
// A sum has only 32 bits, so among millions of positions some would match a wrong block by chance. A single
// sum therefore counts only at an offset where the block was expected. Anywhere else, two in a row must match.
type blockIndex struct {
	blocks []block // by offset
	pairs  []block // by comparePairs
	// filter is a Bloom filter of the sums, with two bits in one word for each.
	filter []uint64
}

// newBlockIndex takes what cksum printed for each block of the spans.
func newBlockIndex(spans []Span, blockSize int, cksums []uint32) *blockIndex {
	x := &blockIndex{
		blocks: make([]block, 0, len(cksums)),
		pairs:  make([]block, 0, len(cksums)),
		filter: make([]uint64, 1<<bits.Len(uint(len(cksums)))),
	}
	for _, span := range spans {
		for offset := span.Start; offset < span.end(); offset += int64(blockSize) {
			sum := fromCksum(cksums[len(x.blocks)], blockSize)
			if offset > span.Start {
				previous := x.blocks[len(x.blocks)-1]
				previous.nextSum = sum
				x.pairs = append(x.pairs, previous)
			}
			x.blocks = append(x.blocks, block{offset: offset, sum: sum})
			word, mask := x.filterBits(sum)
			*word |= mask
		}
	}
	slices.SortFunc(x.pairs, comparePairs)
	return x
}

func (x *blockIndex) filterBits(sum uint32) (word *uint64, mask uint64) {
	return &x.filter[int(sum)&(len(x.filter)-1)], 1<<(sum>>26) | 1<<(sum>>20&63)
}

func (x *blockIndex) mayHave(sum uint32) bool {
	word, mask := x.filterBits(sum)
	return *word&mask == mask
}

// hasAt reports whether a block with this sum begins at the offset.
func (x *blockIndex) hasAt(offset int64, sum uint32) bool {
	i, found := slices.BinarySearchFunc(x.blocks, offset, func(b block, offset int64) int {
		return cmp.Compare(b.offset, offset)
	})
	return found && x.blocks[i].sum == sum
}

// findPair returns the offset of two blocks in a row with these sums. Of several it
// returns the nearest to the expected one, which is the likeliest to be in the window.
func (x *blockIndex) findPair(sum, nextSum uint32, expected int64) (offset int64, found bool) {
	i, _ := slices.BinarySearchFunc(x.pairs, block{offset: expected, sum: sum, nextSum: nextSum}, comparePairs)
	for _, b := range x.pairs[max(i-1, 0):min(i+1, len(x.pairs))] {
		nearer := !found || b.offset-expected < expected-offset
		if b.sum == sum && b.nextSum == nextSum && nearer {
			offset = b.offset
			found = true
		}
	}
	return offset, found
}
