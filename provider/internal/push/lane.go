package push

import (
	"context"
	_ "embed"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
)

//go:embed import.sh
var importScript string

// A lane is one session of imports. Packing, sending and reading the host's confirmations all go on at once.
type lane struct {
	*transfer
	// deltas is set if the lane takes paths that have a base.
	deltas bool
}

func (l *lane) run(ctx context.Context, s *session, local *nixstore.Session) error {
	defer s.Close()
	group, ctx := errgroup.WithContext(ctx)
	stop := context.AfterFunc(ctx, func() { _ = s.Close() })
	defer stop()

	// One parcel is being filled, one compressed and one sent.
	parcels := make(chan *parcel, 1)
	batches := make(chan batch, 256)
	group.Go(func() error {
		defer close(parcels)
		defer close(batches)
		p := &packer{lane: l, local: local, parcels: parcels}
		return p.run(ctx, batches)
	})
	group.Go(func() error {
		l.send(ctx, s, parcels)
		return nil
	})
	group.Go(func() error { return l.confirm(s, batches) })
	return group.Wait()
}

// send leaves a failure to confirm, which meets it too and knows the path.
func (l *lane) send(ctx context.Context, s *session, parcels <-chan *parcel) {
	// The gauge needs to know how much has gone, more finely than by the parcel.
	const slice = 128 << 10
	for p := range parcels {
		<-p.ready
		data := p.data
		if l.direct {
			data = data[headerSize:]
		}
		for part := range slices.Chunk(data, slice) {
			l.gauge.sending()
			if _, err := s.Stdin.Write(part); err != nil {
				return
			}
			l.gauge.sent(ctx, len(part))
			l.meter.update(func(progress *Progress) { progress.Sent += int64(len(part)) })
		}
		recycle(p.data)
	}
}

func (l *lane) confirm(s *session, batches <-chan batch) error {
	id, _, err := s.greeting()
	if err != nil {
		return s.explain(err)
	}
	l.hold.watch(id)
	greeted := false
	for b := range batches {
		for i, it := range b {
			if !greeted {
				greeted, err = true, s.replies.Hello()
			}
			if err == nil {
				err = s.replies.Imported()
			}
			if err != nil {
				return blame(s.explain(err), b[i:])
			}
			l.meter.update(func(progress *Progress) {
				progress.Paths++
				progress.Bytes += it.NarSize
				if it.base != nil {
					progress.Deltas++
				}
			})
			l.queue.confirm(it, i == len(b)-1)
		}
	}
	return nil
}

// blame names the path that the host failed on, and suspects the bases of what is left of its batch.
func blame(err error, left batch) error {
	failed, ok := errors.AsType[*HostError](err)
	if !ok {
		return err
	}
	failed.Path = left[0].Path
	return suspect(err, left)
}

func suspect(err error, b batch) error {
	if bases := b.bases(); err != nil && len(bases) > 0 {
		return &deltaError{bases: nixstore.Paths(bases), err: err}
	}
	return err
}
