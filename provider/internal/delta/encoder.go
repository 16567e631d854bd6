// Package delta describes new data as changes to old data, in frames that the
// stock `zstd --patch-from` decodes, with flat memory at both ends.
//
// A zstd encoder only finds matches in a large dictionary at its slowest level.
// This one does nothing else: it finds long matches in the old data, fast, and
// leaves what is new uncompressed, so its frames should be compressed in turn.
//
// The Encoder moves a window over the old data, and the matcher (matcher.go) finds the new data in it. The
// matches are written as a zstd frame (frame.go), whose sequences are entropy coded (entropy.go).
//
// Where only the other end has the old data, the matches come as a list of copies (copies.go). Guess makes
// them by undoing a rebuild's changes of store paths (rewrite.go), to be proved by the old data's hash.
// Failing that, a Search (search.go) makes them from the other end's checksums (checksum.go, blocks.go).
package delta

import (
	"fmt"
	"io"
)

const (
	// WindowSize is the most old data that either end holds at once.
	WindowSize = 24 << 20
	// MaxFrameSize bounds the frames given to a Receiver.
	MaxFrameSize = 4 << 20

	// The decoder keeps all that a frame expands to in memory, so that is bounded too.
	maxFrameContent = 20 << 20
	// The window reaches at least this far to both sides of where a match is expected.
	margin = 4 << 20
)

// A Receiver passes instructions to the decoding end, which reads the same old data and keeps a window file.
type Receiver interface {
	// Load copies the next size bytes of old data to an offset in the window file.
	Load(offset, size int) error
	// Patch decodes a frame with the window file as its dictionary. It must not keep the slice.
	Patch(frame []byte) error
}

// A Span is a part of some data.
type Span struct{ Start, Size int64 }

func (s Span) end() int64 { return s.Start + s.Size }

// An Encoder turns a stream of new data into instructions. The zero value is ready for Reset.
type Encoder struct {
	old     io.Reader // nil if only the other end has it
	oldSize int64
	to      Receiver
	// The window is a ring of windowSize bytes, through which loaded bytes of old data have passed.
	windowSize, loaded int64

	matcher matcher
	frame   frame
	block   []byte
}

// Reset starts a stream against size bytes of old data, reusing the encoder's memory.
// If old is nil, only the other end reads the old data, and Diff finds nothing in it.
func (e *Encoder) Reset(old io.Reader, size int64, to Receiver) error {
	e.old, e.oldSize = old, size
	e.to = to
	if e.block == nil {
		e.block = make([]byte, maxBlockContent)
	}
	e.windowSize = min(size, WindowSize)
	e.loaded = 0
	if old == nil {
		e.matcher.reset(0)
	} else {
		e.matcher.reset(int(e.windowSize))
	}
	e.frame.reset(int(e.windowSize))
	return e.load(e.windowSize)
}

// Literal adds bytes that must arrive unchanged even when the two ends disagree about the old data.
func (e *Encoder) Literal(data []byte) error {
	for len(data) > 0 {
		n := min(len(data), maxBlockContent)
		if err := e.makeRoom(n); err != nil {
			return err
		}
		e.frame.literal(data[:n])
		data = data[n:]
	}
	return nil
}

// Diff adds size bytes of new data that probably resemble a span of the old.
// Once the old data is larger than the window, spans must come in order.
func (e *Encoder) Diff(data io.Reader, size int64, base Span) error {
	e.matcher.expect(base.Start)
	return e.eachBlock(data, size, base, func(block []byte, _ int64) (int64, bool) {
		return e.matcher.encode(block, &e.frame)
	})
}

// Copy is Diff for new data of which it is known what it shares with the span.
func (e *Encoder) Copy(data io.Reader, size int64, base Span, copies []Copy) error {
	return e.eachBlock(data, size, base, func(block []byte, offset int64) (start int64, found bool) {
		end := offset + int64(len(block))
		var written, matched, longest int64
		for ; len(copies) > 0 && copies[0].New < end; copies = copies[1:] {
			c := copies[0].within(offset, end)
			from := base.Start + c.Old
			inWindow := from >= e.loaded-e.windowSize && from+c.Size <= e.loaded
			if inWindow && c.Size >= minRepeat {
				e.frame.literal(block[written : c.New-offset])
				written = c.New - offset + e.match(from, c.Size)
			}
			matched += c.Size
			if c.Size > longest {
				longest = c.Size
				start = from - (c.New - offset)
			}
			if copies[0].end() > end {
				break
			}
		}
		e.frame.literal(block[written:])
		return start, matched > int64(len(block)/2)
	})
}

// match copies old data that is in the window, up to where the ring wraps. It returns how many bytes that was.
func (e *Encoder) match(from, size int64) (copied int64) {
	for {
		offset := (from + copied) % e.windowSize
		length := min(size-copied, e.windowSize-offset)
		if length < minRepeat {
			return copied
		}
		e.frame.match(int(offset), int(length))
		copied += length
	}
}

// Extract adds a span of the old data itself. Spans must come in order, with no Diff or Copy between them.
// They must begin and end at multiples of eight, since the window could otherwise cut off too little for a match.
func (e *Encoder) Extract(span Span) error {
	for at := span.Start; at < span.end(); {
		if at >= e.oldSize {
			return fmt.Errorf("the old data ends before %d", span.end())
		}
		if at >= e.loaded {
			if err := e.Flush(); err != nil {
				return err
			}
			if err := e.load(min(at+e.windowSize, e.oldSize)); err != nil {
				return err
			}
		}
		size := min(span.end()-at, e.loaded-at, maxBlockContent)
		if err := e.makeRoom(int(size)); err != nil {
			return err
		}
		if e.match(at, size) != size {
			return fmt.Errorf("the old data from %d to %d is not aligned", span.Start, span.end())
		}
		at += size
	}
	return nil
}

// A blockEncoder writes the block at an offset of the new data to the frame. If most of
// it matched, it also returns the position in the old data that corresponds to its start.
type blockEncoder func(block []byte, offset int64) (start int64, found bool)

// eachBlock reads new data a block at a time, and keeps the window where the block's matches are expected.
func (e *Encoder) eachBlock(data io.Reader, size int64, base Span, encode blockEncoder) error {
	// drift is how much further along the old data is than the new.
	var drift int64
	for done := int64(0); done < size; {
		block := e.block[:min(size-done, maxBlockContent)]
		if _, err := io.ReadFull(data, block); err != nil {
			return err
		}
		if err := e.slide(base.Start + min(max(done+drift, 0), base.Size)); err != nil {
			return err
		}
		if err := e.makeRoom(len(block)); err != nil {
			return err
		}
		// While nothing matches, assume that this is where the two differ in size.
		goal := base.Size - size
		if start, found := encode(block, done); found {
			goal = start - base.Start - done
		}
		// The window never moves back, so a stray match far ahead must not drag it along at once.
		drift += min(max(goal-drift, -maxBlockContent), maxBlockContent)
		done += int64(len(block))
	}
	return nil
}

// Flush hands over all that has been added.
func (e *Encoder) Flush() error {
	if e.frame.content == 0 {
		return nil
	}
	defer e.frame.reset(int(e.windowSize))
	return e.to.Patch(e.frame.finish())
}

func (e *Encoder) makeRoom(n int) error {
	if e.frame.content+n > maxFrameContent || len(e.frame.out)+3*maxBlockSize > MaxFrameSize {
		if err := e.Flush(); err != nil {
			return err
		}
	}
	e.frame.reserve(n)
	return nil
}

// slide moves the window forward once the expected position is within the margin of its end.
func (e *Encoder) slide(expected int64) error {
	if e.loaded == e.oldSize || expected+margin < e.loaded {
		return nil
	}
	if err := e.Flush(); err != nil {
		return err
	}
	return e.load(min(expected-margin+WindowSize, e.oldSize))
}

func (e *Encoder) load(end int64) error {
	for e.loaded < end {
		offset := int(e.loaded % e.windowSize)
		size := int(min(end-e.loaded, e.windowSize-int64(offset)))
		// The other end reads its copy while we read ours.
		if err := e.to.Load(offset, size); err != nil {
			return err
		}
		e.loaded += int64(size)
		if e.old == nil {
			continue
		}
		if _, err := io.ReadFull(e.old, e.matcher.window[offset:offset+size]); err != nil {
			return fmt.Errorf("reading the old data: %w", err)
		}
		e.matcher.index(offset, size)
	}
	return nil
}
