package push

import (
	"context"
	"maps"
	"slices"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
)

// send copies what the host still lacks.
func (p *push) send(ctx context.Context, s *survey, local *nixstore.Session, first *firstLane) error {
	missing := s.missing()
	if len(missing) == 0 {
		p.meter.announce("the host has all the paths")
		return nil
	}
	size := nixstore.Size(missing)
	p.meter.update(func(progress *Progress) {
		// A path may have arrived while the link took its acknowledgement with it.
		progress.TotalPaths, progress.TotalBytes = max(progress.TotalPaths, len(missing)), max(progress.TotalBytes, size)
		progress.Paths, progress.Bytes = progress.TotalPaths-len(missing), progress.TotalBytes-size
	})
	p.meter.announce("copying %d of %d paths, %s", len(missing), len(s.wanted), megabytes(size))

	if <-first.ready; first.err != nil {
		return first.err
	}
	conn := first.session.conn
	t := &transfer{store: p.Store, conn: conn, hold: p.hold, meter: &p.meter, gauge: newGauge(conn)}
	t.direct = size >= p.tuning.fast.size && t.gauge.provesFast(ctx, first.session.Stdin, p.tuning.fast)
	var bases map[nixstore.Path]nixstore.Info
	var err error
	switch {
	case t.direct:
		p.meter.announce("the link is faster than compression, so paths go whole and uncompressed")
	case !p.hold.facts.zstd:
		p.meter.announce("the host has no zstd, so paths go whole and uncompressed")
	case p.badDeltas < maxBadDeltas:
		if bases, err = s.bases(ctx, missing); err != nil {
			return err
		}
		maps.DeleteFunc(bases, func(_ nixstore.Path, base nixstore.Info) bool { return slices.Contains(p.badBases, base.Path) })
	}

	t.queue = newQueue(missing, bases)
	if err := t.run(ctx, first.session, local); err != nil {
		return err
	}
	p.meter.report("")
	return nil
}
