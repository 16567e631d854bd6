package push

import (
	"bufio"
	"cmp"
	"context"
	"crypto/sha256"
	_ "embed"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/klauspost/compress/zstd"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/delta"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
)

//go:embed checksum.sh
var checksumScript string

const (
	// A smaller path compresses to little more than it takes to name its base in each round.
	minSearchedPath = 8 << 10
	// These bound the files that checksum.sh holds at once. Each takes at least a page of memory.
	maxBlockFiles, maxBlockFileBytes = 2048, 8 << 20
)

// A search is a pair whose archives are being compared by checksums.
type search struct {
	pair
	*delta.Search
	// wanted are the parts of the old archive that this round asks about.
	wanted []delta.Span
	// history stands for the pair and the checksums of all its scans, from which the state of the search follows.
	history scanKey
}

type scanKey [sha256.Size]byte

// scan does one round, or takes its result from a host of the pool that gave the same checksums.
func (s *search) scan(local *localStore, round int, cksums []uint32) error {
	text := fmt.Appendf(nil, "%x %v %v %d ", s.history, s.key(), s.renames, round)
	for _, cksum := range cksums {
		text = binary.LittleEndian.AppendUint32(text, cksum)
	}
	s.history = sha256.Sum256(text)
	after, err := local.pool.scans.Get(local.ctx, s.history, func() (delta.Search, error) {
		next := *s.Search
		session, err := local.open()
		if err != nil {
			return next, err
		}
		archive := session.Dump([]nixstore.Path{s.new.Path})()
		if err := next.Scan(round, cksums, archive); err != nil && !errors.Is(err, delta.ErrTooManyCopies) {
			return next, err
		}
		_, err = io.Copy(io.Discard, archive)
		return next, err
	})
	if err == nil {
		s.Search = &after
	}
	return err
}

func (s *search) blocks(round int) (count int) {
	for _, span := range s.wanted {
		count += int(span.Size) / delta.BlockSizes[round]
	}
	return count
}

// searchByChecksums adds what it finds to bases, also when it fails part of the way. Each round takes a round trip.
func (p *push) searchByChecksums(ctx context.Context, pairs []pair, bases *hostBases) error {
	var searches []*search
	var size int64
	for _, pair := range pairs {
		if pair.new.NarSize >= minSearchedPath {
			s := delta.NewSearch(pair.old.NarSize, pair.new.NarSize, pair.renames)
			searches = append(searches, &search{pair: pair, Search: s})
			size += pair.new.NarSize
		}
	}
	if size < minHostBaseBytes {
		return nil
	}
	defer func() {
		for _, s := range searches {
			bases.add(s.pair, s.Copies())
		}
	}()

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	session, err := p.host().startOrDial(ctx, checksumScript+importScript, "checksum")
	if err != nil {
		return err
	}
	defer session.Close()
	// With a concurrency of one, the decoder reads no further than it is asked to.
	decoder, err := zstd.NewReader(session.stdout, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(8<<20))
	if err != nil {
		return err
	}
	defer decoder.Close()
	local := p.localStore(ctx)
	defer local.Close()
	c := &checksummer{push: p, local: local, session: session, lines: bufio.NewScanner(decoder)}
	for round := range delta.BlockSizes {
		if err := c.runRound(round, searches); err != nil {
			return cmp.Or(ctx.Err(), err)
		}
	}
	return nil
}

// A checksummer is our end of a session of checksum.sh.
type checksummer struct {
	push    *push
	local   *localStore
	session *hostSession
	greeted bool
	lines   *bufio.Scanner
}

// runRound scans each new archive as its checksums arrive, while the host makes those of the next ones.
func (c *checksummer) runRound(round int, all []*search) error {
	var searches []*search
	held := 0
	for _, s := range all {
		held += s.Len()
		if s.wanted = s.Wanted(round); len(s.wanted) > 0 {
			searches = append(searches, s)
		}
	}
	if len(searches) == 0 {
		return nil
	}
	request, err := checksumRequest(round, searches)
	if err != nil {
		return err
	}
	// The host stops reading while nobody reads its answers. If this write fails, so does that reading.
	go func() { _, _ = c.session.Stdin.Write(request) }()
	c.push.progress.update(func(progress *Progress) { progress.Sent += int64(len(request)) })

	for _, s := range searches {
		cksums, err := c.read(s.blocks(round))
		if err != nil {
			return err
		}
		if held > delta.MaxCopies {
			continue
		}
		held -= s.Len()
		if err := s.scan(c.local, round, cksums); err != nil {
			return err
		}
		held += s.Len()
	}
	return nil
}

// read returns the host's next checksums.
func (c *checksummer) read(count int) ([]uint32, error) {
	if !c.greeted {
		id, _, err := c.session.readGreeting()
		if err != nil {
			return nil, c.session.explain(err)
		}
		c.greeted = true
		c.push.control.watch(id)
	}
	cksums, err := readChecksums(c.lines, count)
	return cksums, c.session.explain(err)
}

func readChecksums(lines *bufio.Scanner, count int) ([]uint32, error) {
	cksums := make([]uint32, count)
	for i := range cksums {
		if !lines.Scan() {
			return nil, cmp.Or(lines.Err(), io.ErrUnexpectedEOF)
		}
		cksum, err := strconv.ParseUint(lines.Text(), 10, 32)
		if err != nil {
			return nil, fmt.Errorf("cksum printed %.80q in place of a checksum", lines.Text())
		}
		cksums[i] = uint32(cksum)
	}
	return cksums, nil
}

// checksumRequest returns the instructions for one round. They are a delta that consists only of
// copies, since zstd can thus cut any number of parts out of the old archives with one process.
func checksumRequest(round int, searches []*search) ([]byte, error) {
	blockSize := int64(delta.BlockSizes[round])
	var old []nixstore.Info
	var blocksLeft int64
	for _, s := range searches {
		old = append(old, s.old)
		blocksLeft += int64(s.blocks(round))
	}
	request := instructionBuffer(basesInstruction(old))
	var encoder delta.Encoder
	if err := encoder.Reset(nil, nixstore.Size(old), &request); err != nil {
		return nil, err
	}
	// start is that of the current archive, and partLeft is how many bytes the last line has yet to be followed by.
	var start, partLeft int64
	for _, s := range searches {
		for _, span := range s.wanted {
			for span.Size > 0 {
				if partLeft == 0 {
					count := min(blocksLeft, maxBlockFiles, maxBlockFileBytes/blockSize)
					if err := encoder.Literal(fmt.Appendf(nil, "%d %d\n", blockSize, count)); err != nil {
						return nil, err
					}
					blocksLeft -= count
					partLeft = count * blockSize
				}
				size := min(span.Size, partLeft)
				if err := encoder.Extract(delta.Span{Start: start + span.Start, Size: size}); err != nil {
					return nil, err
				}
				span = delta.Span{Start: span.Start + size, Size: span.Size - size}
				partLeft -= size
			}
		}
		start += s.old.NarSize
	}
	err := encoder.Flush()
	return slices.Concat(request, []byte(endInstruction)), err
}

// An instructionBuffer collects a delta's instructions for import.sh.
type instructionBuffer []byte

func (b *instructionBuffer) Load(offset, size int) error {
	*b = append(*b, loadInstruction(offset, size)...)
	return nil
}

func (b *instructionBuffer) Patch(frame []byte) error {
	*b = append(*b, setHeader("patch", zstd.EncodeTo(make([]byte, headerSize), frame))...)
	return nil
}
