package push

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
)

const (
	// These bound what is compressed in one piece.
	minChunkSize, maxChunkSize = 512 << 10, 8 << 20
	// headerSize is the length of the line that tells import.sh what follows and how much.
	headerSize = 16
)

// A chunk is an instruction for import.sh with its data, which is complete once ready is closed.
type chunk struct {
	data  []byte
	ready chan struct{}
	// archived is about how many bytes of archives the data stands for.
	archived int64
}

// setHeader fills in a buffer's first line.
func setHeader(instruction string, buffer []byte) []byte {
	copy(buffer, fmt.Sprintf("%-5s %9d\n", instruction, len(buffer)-headerSize))
	return buffer
}

// A chunker reads a stream's paths from the local store and cuts them into the chunks that import.sh takes.
type chunker struct {
	*stream
	// paths reads the new archives. bases reads the old ones at the same time, and is opened when first needed.
	paths, bases *nixstore.Session
	chunks       chan<- *chunk

	// pending is the part of the import stream that is in no chunk yet, of at most limit bytes.
	pending []byte
	limit   int
	// archived counts the bytes of archives that have been read since the last chunk.
	archived byteCounter
}

type byteCounter int64

func (c *byteCounter) Write(p []byte) (int, error) {
	*c += byteCounter(len(p))
	return len(p), nil
}

// run takes batches from the queue until it is empty, and passes each on for its replies to be read.
func (c *chunker) run(ctx context.Context, batches chan<- batch) error {
	defer func() {
		if c.bases != nil {
			c.bases.Close()
		}
	}()
	// The first chunks are small, so that the link is not idle while a large one is compressed.
	c.limit = minChunkSize
	c.pending = append(c.pool.newBuffer(c.limit), nixstore.Request{}.Hello()...)
	for {
		b, err := c.queue.next(ctx, c.stream, func() error { return c.flush(ctx) })
		if len(b) == 0 {
			return err
		}
		select {
		case batches <- b:
		case <-ctx.Done():
			return ctx.Err()
		}
		if len(b.bases()) == 0 {
			err = c.writeWhole(ctx, b)
		} else {
			err = c.writeDeltas(ctx, b)
		}
		if err != nil {
			return err
		}
	}
}

// eachArchive passes on each path's import command and its archive, which must be read to its end.
// An archive of another size than the store recorded is a *DamagedError.
func (c *chunker) eachArchive(b batch, write func(it *item, command []byte, archive io.Reader) error) error {
	next := c.paths.Dump(b.paths())
	for _, it := range b {
		archive := next()
		body := &io.LimitedReader{R: archive, N: it.NarSize}
		err := write(it, nixstore.Request{}.Import(it.Info), io.TeeReader(body, &c.archived))
		if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
			return err
		}
		excess, err := io.CopyN(io.Discard, archive, 1)
		if body.N > 0 || excess > 0 {
			return &DamagedError{Path: it.Path}
		}
		if !errors.Is(err, io.EOF) {
			return err
		}
	}
	return nil
}

func (c *chunker) writeWhole(ctx context.Context, b batch) error {
	return c.eachArchive(b, func(_ *item, command []byte, archive io.Reader) error {
		c.pending = append(c.pending, command...)
		for {
			if len(c.pending) >= c.limit {
				if err := c.flush(ctx); err != nil {
					return err
				}
			}
			n, err := archive.Read(c.pending[len(c.pending):c.limit])
			c.pending = c.pending[:len(c.pending)+n]
			if err != nil {
				return err
			}
		}
	})
}

// flush makes a chunk of what is pending.
func (c *chunker) flush(ctx context.Context) error {
	if len(c.pending) == headerSize {
		return nil
	}
	data := c.pending
	if !c.direct && len(data) >= c.limit {
		c.limit = min(2*c.limit, c.pool.largestChunk())
	}
	c.pending = c.pool.newBuffer(c.limit)
	switch {
	case c.direct:
		return c.emitPlain(ctx, data)
	case c.control.facts.zstd:
		return c.emitCompressed(ctx, "zstd", data)
	default:
		return c.emitPlain(ctx, setHeader("raw", data))
	}
}

func (c *chunker) emitPlain(ctx context.Context, data []byte) error {
	plain := &chunk{data: data, ready: make(chan struct{})}
	close(plain.ready)
	return c.emit(ctx, plain)
}

// emitCompressed takes over a buffer and compresses it in the background.
func (c *chunker) emitCompressed(ctx context.Context, instruction string, buffer []byte) error {
	compressed := &chunk{ready: make(chan struct{})}
	go func() {
		defer close(compressed.ready)
		compressed.data = setHeader(instruction, c.pool.compress(buffer[headerSize:]))
		c.pool.recycle(buffer)
	}()
	return c.emit(ctx, compressed)
}

func (c *chunker) emit(ctx context.Context, next *chunk) error {
	next.archived = int64(c.archived)
	c.archived = 0
	select {
	case c.chunks <- next:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
