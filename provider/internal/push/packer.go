package push

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/delta"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
)

var deltaEncoders = shelf[*delta.Encoder]{room: maxDeltaLanes}

// A packer reads a lane's paths from the local store and makes the parcels that import.sh takes.
type packer struct {
	*lane
	local *nixstore.Session
	// old reads the bases, and is opened for the first of them.
	old     *nixstore.Session
	parcels chan<- *parcel

	// open is the part of the import stream that is in no parcel yet, of at most limit bytes.
	open  []byte
	limit int
}

func (p *packer) run(ctx context.Context, batches chan<- batch) error {
	defer func() {
		if p.old != nil {
			p.old.Close()
		}
	}()
	// The first parcels are small, so that the link gets going and is measured early.
	p.limit = smallestParcel
	p.open = append(newBuffer(p.limit), nixstore.Request{}.Hello()...)
	for {
		b, err := p.queue.next(ctx, p.lane, func() error { return p.flush(ctx) })
		if len(b) == 0 {
			return err
		}
		select {
		case batches <- b:
		case <-ctx.Done():
			return ctx.Err()
		}
		if len(b.bases()) == 0 {
			err = p.packWhole(ctx, b)
		} else {
			err = p.packDeltas(ctx, b)
		}
		if err != nil {
			return err
		}
	}
}

// eachArchive passes on each path's import command and its archive, which must be read to its end.
func (p *packer) eachArchive(b batch, pack func(it *item, command []byte, archive io.Reader) error) error {
	next := p.local.Dump(b.paths())
	for _, it := range b {
		archive := next()
		body := &io.LimitedReader{R: archive, N: it.NarSize}
		err := pack(it, nixstore.Request{}.Import(it.Info), body)
		if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
			return err
		}
		if excess, err := io.CopyN(io.Discard, archive, 1); body.N > 0 || excess > 0 {
			return &DamagedError{Path: it.Path}
		} else if !errors.Is(err, io.EOF) {
			return err
		}
	}
	return nil
}

func (p *packer) packWhole(ctx context.Context, b batch) error {
	return p.eachArchive(b, func(_ *item, command []byte, archive io.Reader) error {
		p.open = append(p.open, command...)
		for {
			if len(p.open) >= p.limit {
				if err := p.flush(ctx); err != nil {
					return err
				}
			}
			n, err := archive.Read(p.open[len(p.open):p.limit])
			if p.open = p.open[:len(p.open)+n]; err != nil {
				return err
			}
		}
	})
}

func (p *packer) flush(ctx context.Context) error {
	if len(p.open) == headerSize {
		return nil
	}
	data := p.open
	if !p.direct && len(data) >= p.limit {
		// Larger parcels compress better, but a fleet must share the memory.
		p.limit = min(2*p.limit, largestParcel>>min(transfers.Load()-1, 2))
	}
	p.open = newBuffer(p.limit)
	switch {
	case p.direct:
		return p.post(ctx, plainParcel(data))
	case p.hold.facts.zstd:
		return p.post(ctx, compressedParcel("zstd", data, levelFor(p.gauge.rate(), coresPerPush())))
	default:
		return p.post(ctx, plainParcel(label("raw", data)))
	}
}

func (p *packer) post(ctx context.Context, parcel *parcel) error {
	select {
	case p.parcels <- parcel:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (p *packer) packDeltas(ctx context.Context, b batch) error {
	if err := p.flush(ctx); err != nil {
		return err
	}
	if err := deltaLanes.Acquire(ctx, 1); err != nil {
		return err
	}
	defer deltaLanes.Release(1)
	encoder, ok := deltaEncoders.take(func(*delta.Encoder) bool { return true })
	if !ok {
		encoder = new(delta.Encoder)
	}
	defer deltaEncoders.put(encoder)

	old, err := p.openBases(ctx, b.bases())
	if err == nil {
		err = encoder.Reset(old, nixstore.Size(b.bases()), patcher{ctx, p})
	}
	if err != nil {
		return suspect(err, b)
	}
	var start int64
	err = p.eachArchive(b, func(it *item, command []byte, archive io.Reader) error {
		// Nix checks an archive against its hash, but takes the command on trust.
		if err := encoder.Literal(command); err != nil {
			return err
		}
		like := delta.Span{Start: start}
		if it.base != nil {
			like.Size = it.base.NarSize
		}
		start += like.Size
		return encoder.Diff(archive, it.NarSize, like)
	})
	if err == nil {
		err = encoder.Flush()
	}
	if err == nil {
		_, err = io.Copy(io.Discard, old)
	}
	if err != nil {
		return suspect(err, b)
	}
	return p.post(ctx, plainParcel([]byte("end\n")))
}

// openBases has both ends start reading the archives of the bases, as one stream.
func (p *packer) openBases(ctx context.Context, bases []nixstore.Info) (_ io.Reader, err error) {
	request := nixstore.Request{}.Hello()
	for _, base := range bases {
		request = request.Dump(base.Path)
	}
	if err := p.post(ctx, plainParcel(fmt.Appendf(nil, "bases %d\n%s", len(request), []byte(request)))); err != nil {
		return nil, err
	}
	if p.old == nil {
		if p.old, err = p.store.Open(ctx); err != nil {
			return nil, err
		}
	}
	next := p.old.Dump(nixstore.Paths(bases))
	archives := make([]io.Reader, len(bases))
	for i := range archives {
		archives[i] = next()
	}
	return io.MultiReader(archives...), nil
}

// A patcher words a delta's instructions for import.sh.
type patcher struct {
	ctx context.Context
	*packer
}

func (p patcher) Load(offset, size int) error {
	return p.post(p.ctx, plainParcel(fmt.Appendf(nil, "load %d %d\n", size, offset)))
}

func (p patcher) Patch(frame []byte) error {
	return p.post(p.ctx, compressedParcel("patch", append(newBuffer(len(frame)), frame...), levelFor(p.gauge.rate(), coresPerPush())))
}
