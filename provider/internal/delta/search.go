package delta

import (
	"bufio"
	"cmp"
	"io"
	"slices"

	"github.com/klauspost/compress"
)

// BlockSizes are those of the rounds of a Search, in order.
var BlockSizes = [...]int{16 << 10, 2 << 10, 256}

const (
	// The last round costs the most checksums. It leaves out a stretch of old data in which more than
	// maxMisses blocks in a row were not found: that is mostly code which was compiled anew.
	maxMisses = 32
	// In compressed data one change alters all that follows, so every round after the first leaves out more.
	maxCompressedMisses = 8
	// maxBlocks bounds the memory of one round, to about 20 MB.
	maxBlocks = 1 << 19
	// scanSize is how much new data is searched at a time.
	scanSize = 256 << 10
)

// A Search finds copies of old data that only the other end has, from the checksums of its blocks.
// It goes in rounds of ever smaller blocks, each over what the earlier ones did not find,
// since a checksum costs the other end a file. For each of BlockSizes, call Wanted and then Scan.
type Search struct {
	oldSize, newSize int64
	renames          []Rename

	// found holds for the new data with its renames undone, which differs from the real one in changes.
	found   []Copy
	changes []Span
	// compressible is about how many of the new bytes that were not found would compress.
	compressible int64
}

// NewSearch starts a search for old data in new data of these sizes.
func NewSearch(oldSize, newSize int64, renames []Rename) *Search {
	return &Search{oldSize: oldSize, newSize: newSize, renames: renames, compressible: newSize}
}

// Copies returns all that has been found.
func (s *Search) Copies() []Copy { return without(s.found, s.changes) }

// Len returns about how many copies the search holds in memory.
func (s *Search) Len() int { return len(s.found) + len(s.changes) }

// Wanted returns the parts of the old data whose checksums may repay a round, each a whole number of blocks.
func (s *Search) Wanted(round int) (spans []Span) {
	blockSize := int64(BlockSizes[round])
	var wanted int64
	want := func(start, size int64) {
		size = min(size/blockSize, maxBlocks-wanted/blockSize) * blockSize
		if size > 0 {
			spans = append(spans, Span{Start: start, Size: size})
			wanted += size
		}
	}
	missing := s.missing()
	for _, gap := range s.oldGaps() {
		if round == 0 {
			want(gap.Start, gap.Size)
			continue
		}
		previous := int64(BlockSizes[round-1])
		rewritten := round == len(BlockSizes)-1 && gap.Size > maxMisses*previous
		compressed := s.compressible < missing/8 && gap.Size > maxCompressedMisses*previous
		if !rewritten && !compressed {
			want(gap.Start, gap.Size)
			continue
		}
		// What was found before and after the gap probably reaches a little way into it.
		edge := 2 * previous
		want(gap.Start, edge)
		want((gap.end()-edge)/blockSize*blockSize, edge)
	}
	// Where little of the new data is left to find, the rest of the old was removed.
	if missing < blockSize || missing < wanted/16 {
		return nil
	}
	return spans
}

// missing returns how many bytes of the new data have not been found.
func (s *Search) missing() int64 {
	missing := s.newSize
	for _, c := range s.found {
		missing -= c.Size
	}
	return missing
}

// oldGaps returns the parts of the old data that have not been found.
func (s *Search) oldGaps() (gaps []Span) {
	byOld := slices.SortedFunc(slices.Values(s.found), func(a, b Copy) int { return cmp.Compare(a.Old, b.Old) })
	var end int64
	for _, c := range append(byOld, Copy{Old: s.oldSize}) {
		if c.Old > end {
			gaps = append(gaps, Span{Start: end, Size: c.Old - end})
		}
		end = max(end, c.Old+c.Size)
	}
	return gaps
}

// Scan reads the new data to its end, and looks in it for the blocks of Wanted(round).
// cksums has the number that POSIX cksum prints for each. After an error, the search is as it was.
func (s *Search) Scan(round int, cksums []uint32, data io.Reader) error {
	blockSize := BlockSizes[round]
	guess := newRewriter(data, s.newSize, s.renames)
	scan := scanner{
		data:      bufio.NewReaderSize(mirror{guess}, int(min(s.newSize, scanSize))),
		blockSize: blockSize,
		index:     newBlockIndex(s.Wanted(round), blockSize, cksums),
		roller:    newRoller(blockSize),
		oldSize:   s.oldSize,
		newSize:   s.newSize,
	}
	// The last copy is empty, and says that the ends of the old and the new data probably match.
	for _, next := range append(slices.Clip(s.found), Copy{New: s.newSize, Old: s.oldSize}) {
		if err := scan.searchUpTo(next); err != nil {
			return err
		}
		if err := scan.add(next); err != nil {
			return err
		}
	}
	if _, err := io.Copy(io.Discard, scan.data); err != nil {
		return err
	}
	s.found = scan.found
	s.changes = guess.changes
	s.compressible = scan.compressible
	return nil
}

// A scanner is one round's pass over the new data.
type scanner struct {
	data             *bufio.Reader
	blockSize        int
	index            *blockIndex
	roller           *roller
	oldSize, newSize int64

	// position is that of the next byte of data, and shift that of the last copy.
	position, shift int64
	found           []Copy
	compressible    int64
}

// add records a copy, and moves to its end.
func (s *scanner) add(c Copy) error {
	if last := len(s.found) - 1; last >= 0 && s.found[last].end() == c.New && s.shift == c.shift() {
		s.found[last].Size += c.Size
	} else if c.Size > 0 {
		s.found = append(s.found, c)
	}
	if len(s.found) > MaxCopies {
		return ErrTooManyCopies
	}
	s.shift = c.shift()
	return s.moveTo(c.end())
}

func (s *scanner) moveTo(position int64) error {
	_, err := s.data.Discard(int(position - s.position))
	s.position = position
	return err
}

// searchUpTo adds the blocks that it finds before a copy of an earlier round.
func (s *scanner) searchUpTo(next Copy) error {
	for next.New-s.position >= int64(s.blockSize) {
		left := next.New - s.position
		// Peek moves what is buffered to the front whenever it has to read, so ask for more only when that runs low.
		size := s.data.Buffered()
		if size < 4*s.blockSize {
			size = scanSize
		}
		data, err := s.data.Peek(int(min(left, int64(size))))
		if err != nil {
			return err
		}
		// A position needs the two blocks after it, unless the gap ends sooner.
		positions := len(data) - 2*s.blockSize + 1
		if int64(len(data)) == left {
			positions += s.blockSize
		}
		at, old, found := s.find(data, positions, next.shift())
		s.noteMissed(data[:at])
		if found {
			err = s.add(Copy{New: s.position + int64(at), Old: old, Size: int64(s.blockSize)})
		} else {
			err = s.moveTo(s.position + int64(at))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// find returns the first of so many positions in data at which a block begins, and the block's offset in the old data.
func (s *scanner) find(data []byte, positions int, nextShift int64) (first int, old int64, found bool) {
	size := s.blockSize
	sum := sumOf(data[:size])
	nextSum := sumOf(data[size:min(2*size, len(data))])
	first = positions
	for at := 0; ; at++ {
		if s.index.mayHave(sum) {
			position := s.position + int64(at)
			for _, shift := range [...]int64{s.shift, nextShift} {
				if s.index.hasAt(position+shift, sum) {
					return at, position + shift, true
				}
			}
			expected := int64(float64(position) * float64(s.oldSize) / float64(s.newSize))
			offset, paired := s.index.findPair(sum, nextSum, expected)
			paired = paired && at+2*size <= len(data)
			inReach := s.oldSize <= WindowSize || max(offset-expected, expected-offset) < margin
			if paired && inReach {
				return at, offset, true
			}
			// The window may not hold this pair. If the old data has the same bytes
			// nearer too, as with two copies of a file, then those match within a block.
			if paired && !found {
				first, old, found = at, offset, true
				positions = min(positions, at+size)
			}
		}
		if at+1 == positions {
			return first, old, found
		}
		sum = s.roller.roll(sum, data[at], data[at+size])
		if at+2*size < len(data) {
			nextSum = s.roller.roll(nextSum, data[at+size], data[at+2*size])
		}
	}
}

// noteMissed judges by samples how much of some data that was not found would compress.
func (s *scanner) noteMissed(data []byte) {
	const every, sampleSize, denseBitsPerByte = 32 << 10, 2 << 10, 7.5
	for part := range slices.Chunk(data, every) {
		sample := part[:min(len(part), sampleSize)]
		if float64(compress.ShannonEntropyBits(sample)) < denseBitsPerByte*float64(len(sample)) {
			s.compressible += int64(len(part))
		}
	}
}
