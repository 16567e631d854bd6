package push

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/delta"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
)

func (c *chunker) writeDeltas(ctx context.Context, b batch) error {
	if err := c.flush(ctx); err != nil {
		return err
	}
	if err := c.pool.deltaBatches.Acquire(ctx, 1); err != nil {
		return err
	}
	defer c.pool.deltaBatches.Release(1)
	encoder, ok := c.pool.deltaEncoders.take(func(*delta.Encoder) bool { return true })
	if !ok {
		encoder = new(delta.Encoder)
	}
	defer c.pool.deltaEncoders.put(encoder)

	if err := c.encodeDeltas(ctx, encoder, b); err != nil {
		return withBases(err, b)
	}
	return c.emitPlain(ctx, []byte("end\n"))
}

// encodeDeltas treats the batch's bases as one stream of old data, and its paths as one of new data.
func (c *chunker) encodeDeltas(ctx context.Context, encoder *delta.Encoder, b batch) error {
	err := c.emitPlain(ctx, basesInstruction(b.bases()))
	if err != nil {
		return err
	}
	onlyOnHost := slices.ContainsFunc(b, func(it *item) bool { return it.base != nil && it.base.copies != nil })
	var old io.Reader
	if !onlyOnHost {
		if old, err = c.openBases(ctx, b.bases()); err != nil {
			return err
		}
	}
	if err := encoder.Reset(old, nixstore.Size(b.bases()), deltaReceiver{ctx, c}); err != nil {
		return err
	}
	var start int64
	err = c.eachArchive(b, func(it *item, command []byte, archive io.Reader) error {
		// Nix checks an archive against its hash but not the command, so a damaged base must not be able to alter that.
		if err := encoder.Literal(command); err != nil {
			return err
		}
		base := delta.Span{Start: start}
		var copies []delta.Copy
		if it.base != nil {
			base.Size = it.base.NarSize
			copies = it.base.copies
		}
		start += base.Size
		if onlyOnHost {
			return encoder.Copy(archive, it.NarSize, base, copies)
		}
		return encoder.Diff(archive, it.NarSize, base)
	})
	if err != nil {
		return err
	}
	if err := encoder.Flush(); err != nil || onlyOnHost {
		return err
	}
	// The session reads the next batch's bases only after all of these.
	_, err = io.Copy(io.Discard, old)
	return err
}

// basesInstruction has the host start reading the archives of the bases, as one stream.
func basesInstruction(bases []nixstore.Info) []byte {
	request := nixstore.Request{}.Hello()
	for _, base := range bases {
		request = request.Dump(base.Path)
	}
	return fmt.Appendf(nil, "bases %d\n%s", len(request), []byte(request))
}

func loadInstruction(offset, size int) []byte { return fmt.Appendf(nil, "load %d %d\n", size, offset) }

// openBases returns our own copy of the stream that basesInstruction asks for.
func (c *chunker) openBases(ctx context.Context, bases []nixstore.Info) (_ io.Reader, err error) {
	if c.bases == nil {
		if c.bases, err = c.store.Open(ctx); err != nil {
			return nil, err
		}
	}
	next := c.bases.Dump(nixstore.Paths(bases))
	archives := make([]io.Reader, len(bases))
	for i := range archives {
		archives[i] = next()
	}
	return io.MultiReader(archives...), nil
}

// A deltaReceiver turns a delta's instructions into chunks.
type deltaReceiver struct {
	ctx context.Context
	*chunker
}

func (r deltaReceiver) Load(offset, size int) error {
	return r.emitPlain(r.ctx, loadInstruction(offset, size))
}

func (r deltaReceiver) Patch(frame []byte) error {
	return r.emitCompressed(r.ctx, "patch", append(r.pool.newBuffer(len(frame)), frame...))
}
