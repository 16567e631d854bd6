// Package delta describes new data as changes to old data, in frames that the
// stock `zstd --patch-from` decodes, with flat memory at both ends.
//
// A zstd encoder only finds matches in a large dictionary at its slowest level.
// This one does nothing else: it finds long matches in the old data, fast, and
// leaves what is new uncompressed, so its frames should be compressed in turn.
//
// The Encoder moves a window over the old data, and the matcher (matcher.go) finds the new data in it. The
// matches are written as a zstd frame (frame.go), whose sequences are entropy coded (entropy.go).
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

// A Span is a part of the old data.
type Span struct{ Start, Size int64 }

// An Encoder turns a stream of new data into instructions. The zero value is ready for Reset.
type Encoder struct {
	old     io.Reader
	oldSize int64
	to      Receiver

	matcher matcher
	frame   frame
	block   []byte
}

// Reset starts a stream against size bytes of old data, reusing the encoder's memory.
func (e *Encoder) Reset(old io.Reader, size int64, to Receiver) error {
	e.old, e.oldSize = old, size
	e.to = to
	if e.block == nil {
		e.block = make([]byte, maxBlockContent)
	}
	windowSize := int(min(size, WindowSize))
	e.matcher.reset(windowSize)
	e.frame.reset(windowSize)
	return e.load(int64(windowSize))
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
	// drift is how much further along the old data is than the new.
	var drift int64
	e.matcher.expect(base.Start)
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
		if start, found := e.matcher.encode(block, &e.frame); found {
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
	defer e.frame.reset(len(e.matcher.window))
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
	if e.matcher.loaded == e.oldSize || expected+margin < e.matcher.loaded {
		return nil
	}
	if err := e.Flush(); err != nil {
		return err
	}
	return e.load(min(expected-margin+WindowSize, e.oldSize))
}

func (e *Encoder) load(end int64) error {
	for m := &e.matcher; m.loaded < end; {
		offset := int(m.loaded % int64(len(m.window)))
		size := int(min(end-m.loaded, int64(len(m.window)-offset)))
		// The other end reads its copy while we read ours.
		if err := e.to.Load(offset, size); err != nil {
			return err
		}
		if _, err := io.ReadFull(e.old, m.window[offset:offset+size]); err != nil {
			return fmt.Errorf("reading the old data: %w", err)
		}
		m.index(offset, size)
	}
	return nil
}
