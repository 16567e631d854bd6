package push

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/zstd"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
)

const (
	// These bound what is compressed in one piece.
	minChunkSize, maxChunkSize = 512 << 10, 8 << 20
	// headerSize is the length of the line that tells import.sh what follows and how much.
	headerSize = 16
)

// A format is the way in which whole paths travel.
type format int

const (
	compressed format = iota
	// raw is for a host without zstd.
	raw
	// direct is for a fast link. Streams then write straight to the host's store, without import.sh.
	direct
)

// A chunk is an instruction for import.sh with its data.
type chunk struct {
	// spooled is set for a chunk that is in a file. Any other is in data once ready is closed.
	spooled *io.SectionReader
	data    []byte
	ready   chan struct{}
	// archived is about how many bytes of archives the data stands for.
	archived int64
	// pool takes data back after use.
	pool *Pool
}

func (c *chunk) recycle() {
	if c.pool != nil {
		c.pool.recycle(c.data)
	}
}

// setHeader fills in a buffer's first line.
func setHeader(instruction string, buffer []byte) []byte {
	copy(buffer, fmt.Sprintf("%-5s %9d\n", instruction, len(buffer)-headerSize))
	return buffer
}

// A chunker reads batches from the local store and cuts them into the chunks that import.sh takes.
// It knows no host, since the chunks of a shared batch go to several.
type chunker struct {
	pool   *Pool
	store  nixstore.Store
	format format
	level  func() zstd.EncoderLevel
	// shared is set if the chunks go to the spool.
	shared bool
	// paths reads the new archives, and bases the old ones at the same time. Each is opened when first needed.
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

// encode emits all the chunks of a batch. They depend on no earlier batch.
func (c *chunker) encode(ctx context.Context, b batch) (err error) {
	if c.paths == nil {
		if c.paths, err = c.store.Open(ctx); err != nil {
			return err
		}
	}
	if len(b.bases()) > 0 {
		return c.writeDeltas(ctx, b)
	}
	if err := c.writeWhole(ctx, b); err != nil {
		return err
	}
	return c.flush(ctx)
}

func (c *chunker) close() {
	for _, session := range []*nixstore.Session{c.paths, c.bases} {
		if session != nil {
			session.Close()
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
	c.pending = c.pool.newBuffer(c.limit)
	return c.eachArchive(b, func(_ *item, command []byte, archive io.Reader) error {
		c.pending = append(c.pending, command...)
		for {
			if len(c.pending) >= c.limit {
				if err := c.flush(ctx); err != nil {
					return err
				}
				c.pending = c.pool.newBuffer(c.limit)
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
	data := c.pending
	c.pending = nil
	if len(data) <= headerSize {
		c.pool.recycle(data)
		return nil
	}
	if len(data) >= c.limit {
		c.limit = min(2*c.limit, c.largestChunk())
	}
	if c.format == compressed {
		return c.emitCompressed(ctx, "zstd", data)
	}
	return c.emitPlain(ctx, setHeader("raw", data))
}

// largestChunk returns the size to which chunks may grow. Larger ones compress better but take memory. The shared
// chunkers are few. The others are as many as the streams of all pushes, so their chunks shrink as those grow.
func (c *chunker) largestChunk() int {
	switch transfers := c.pool.transfers.Load(); {
	case c.format == direct:
		return minChunkSize
	case c.shared || transfers <= 1:
		return maxChunkSize
	case transfers == 2:
		return maxChunkSize / 2
	case transfers <= 10:
		return maxChunkSize / 4
	case transfers <= 20:
		return maxChunkSize / 8
	}
	return minChunkSize
}

func (c *chunker) emitPlain(ctx context.Context, data []byte) error {
	plain := &chunk{data: data, ready: make(chan struct{})}
	close(plain.ready)
	return c.emit(ctx, plain)
}

// emitCompressed takes over a buffer and compresses it in the background.
func (c *chunker) emitCompressed(ctx context.Context, instruction string, buffer []byte) error {
	next := &chunk{ready: make(chan struct{})}
	level := c.level
	go func() {
		defer close(next.ready)
		next.data = setHeader(instruction, c.pool.compress(buffer[headerSize:], level))
		c.pool.recycle(buffer)
	}()
	return c.emit(ctx, next)
}

func (c *chunker) emit(ctx context.Context, next *chunk) error {
	next.archived = int64(c.archived)
	c.archived = 0
	next.pool = c.pool
	select {
	case c.chunks <- next:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
