package push

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

const (
	// With the control session and the caller's own, the sessions stay within sshd's default of ten.
	usualStreams, maxStreams = 3, 6
	// Each stream that applies deltas costs the host about 100 MB.
	maxDeltaStreams = 2
	// Each further stream must have this much to carry.
	bytesPerStream = 6 << 20
	// OpenSSH lets a channel have 2 MB on the way. With a longer round
	// trip than this, the usual streams carry less than a host can import.
	longRoundTrip = 60 * time.Millisecond
)

// send copies what the host still lacks.
func (p *push) send(
	ctx context.Context, q *query, store *nixstore.Session, firstStream func() (*hostSession, error),
) error {
	missing := q.missing()
	if len(missing) == 0 {
		p.progress.announce("the host has all the paths")
		return nil
	}
	size := nixstore.Size(missing)
	p.progress.setRemaining(len(missing), size)
	p.progress.announce("copying %d of %d paths, %s", len(missing), len(q.wanted), megabytes(size))

	first, err := firstStream()
	if err != nil {
		return err
	}
	t := &transfer{
		pool:     p.Pool,
		store:    p.Store,
		host:     first.host,
		control:  p.control,
		progress: &p.progress,
	}
	var bases map[nixstore.Path]deltaBase
	switch {
	case p.fastLink.probe(ctx, first.host.conn, first.Stdin, size):
		t.format = direct
		p.progress.announce("the link is faster than compression, so paths go whole and uncompressed")
	case !p.control.facts.zstd:
		t.format = raw
		p.progress.announce("the host has no zstd, so paths go whole and uncompressed")
	case p.retries.badDeltas < maxBadDeltas:
		if bases, err = p.findBases(ctx, q, missing); err != nil {
			return err
		}
	}

	t.queue = newQueue(missing, bases)
	if err := t.run(ctx, first, store); err != nil {
		return err
	}
	p.progress.report("")
	return nil
}

// A transfer empties a queue over one connection.
type transfer struct {
	pool     *Pool
	store    nixstore.Store
	host     hostStore
	control  *control
	progress *tracker
	queue    *queue
	format   format
	link     linkMeter
}

func (t *transfer) run(ctx context.Context, first *hostSession, store *nixstore.Session) error {
	t.pool.transfers.Add(1)
	defer t.pool.closeIdleChunkers()
	defer t.pool.transfers.Add(-1)
	// Paths that are not compressed cost no more to read from the store than from the spool.
	if t.format == compressed && t.queue.size >= minSharedBytes {
		leave := t.queue.share(&t.pool.spool)
		defer leave()
	}
	var running sync.WaitGroup
	defer running.Wait()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)

	for i := range t.streamCount() {
		enoughDeltas := t.queue.deltaSize > int64(i)*deltaBatchBytes
		s := &stream{transfer: t, takesDeltas: enoughDeltas && i < maxDeltaStreams}
		running.Go(func() {
			var err error
			if i == 0 {
				err = s.runFirst(ctx, first, store)
			} else {
				err = s.runExtra(ctx)
			}
			if err != nil {
				fail(err)
			}
		})
	}
	reports := time.NewTicker(reportEvery)
	defer reports.Stop()
	for {
		select {
		case <-t.queue.finished:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-reports.C:
			t.progress.report("")
		}
	}
}

// streamCount allows a few streams so that the host imports in parallel, and more over a long link.
func (t *transfer) streamCount() int {
	allowed := usualStreams
	if t.host.conn.RoundTrip() > longRoundTrip {
		allowed = maxStreams
	}
	forWholePaths := (t.queue.size - t.queue.deltaSize) / bytesPerStream
	forDeltas := min(t.queue.deltaSize/deltaBatchBytes, maxDeltaStreams-1)
	return min(allowed, int(1+forWholePaths+forDeltas))
}

// A stream is one session of imports. Making chunks, sending them and reading the host's replies all go on at once.
type stream struct {
	*transfer
	// takesDeltas is set if the stream takes paths that have a base.
	takesDeltas bool
}

func (s *stream) runFirst(ctx context.Context, session *hostSession, store *nixstore.Session) (err error) {
	if s.format == direct {
		// The session was opened with import.sh, before the link was known to be fast.
		_ = session.Close()
		if session, err = s.host.startOrDial(ctx, serveScript); err != nil {
			return err
		}
	}
	return s.run(ctx, session, store)
}

// runExtra does nothing where sshd allows no more sessions.
func (s *stream) runExtra(ctx context.Context) error {
	if err := s.pool.extraStreams.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.pool.extraStreams.Release(1)
	script := importScript
	if s.format == direct {
		script = serveScript
	}
	session, err := s.host.start(ctx, script)
	if errors.Is(err, remote.ErrNoSession) {
		return nil
	} else if err != nil {
		return err
	}
	return s.run(ctx, session, nil)
}

// run uses store to read the paths that are not in the spool, or opens a session for them if that is nil.
func (s *stream) run(ctx context.Context, session *hostSession, store *nixstore.Session) error {
	defer session.Close()
	group, ctx := errgroup.WithContext(ctx)
	stop := context.AfterFunc(ctx, func() { _ = session.Close() })
	defer stop()

	// With room for one, a chunk is being filled, another compressed and a third sent.
	chunks := make(chan *chunk, 1)
	batches := make(chan batch, 256)
	group.Go(func() error {
		defer close(chunks)
		defer close(batches)
		return s.takeBatches(ctx, store, batches, chunks)
	})
	group.Go(func() error { return s.write(session, chunks) })
	group.Go(func() error { return s.readReplies(session, batches) })
	return group.Wait()
}

// takeBatches empties the queue. It passes on each batch, for its replies to be read, and then the batch's chunks.
func (s *stream) takeBatches(
	ctx context.Context, store *nixstore.Session, batches chan<- batch, chunks chan<- *chunk,
) error {
	// The first chunks are small, so that the link is not idle while a large one is compressed.
	own := &chunker{
		pool: s.pool, store: s.store, format: s.format, level: s.link.level,
		paths: store, chunks: chunks, limit: minChunkSize,
	}
	defer own.close()
	hello := append(make([]byte, headerSize), nixstore.Request{}.Hello()...)
	if err := own.emitPlain(ctx, setHeader("raw", hello)); err != nil {
		return err
	}
	for {
		b, shared, err := s.queue.next(ctx, s)
		if len(b) == 0 {
			return err
		}
		select {
		case batches <- b:
		case <-ctx.Done():
			return ctx.Err()
		}
		if shared != nil {
			err = shared.replay(ctx, chunks)
		} else {
			err = own.encode(ctx, b)
		}
		if err != nil {
			return err
		}
	}
}

// write does not report the session's failure, because readReplies meets the same one and knows which path it concerns.
func (s *stream) write(session *hostSession, chunks <-chan *chunk) error {
	// A chunk can take seconds to send, so its progress is counted in smaller parts.
	buffer := make([]byte, 128<<10)
	for c := range chunks {
		data := s.contents(c)
		for left := data.Size(); left > 0; {
			part := buffer[:min(left, int64(len(buffer)))]
			if _, err := io.ReadFull(data, part); err != nil {
				s.pool.spool.turnOff()
				return fmt.Errorf("%w: %w", errSpool, err)
			}
			s.link.beginWrite()
			_, err := session.Stdin.Write(part)
			s.link.endWrite()
			if err != nil {
				return nil //nolint:nilerr // see above
			}
			left -= int64(len(part))
			s.progress.update(func(progress *Progress) {
				progress.Sent += int64(len(part))
				progress.Streamed += c.archived * int64(len(part)) / data.Size()
			})
		}
		c.recycle()
	}
	return nil
}

// contents waits until a chunk is complete, and returns what the host is to get of it.
func (s *stream) contents(c *chunk) *io.SectionReader {
	if c.spooled != nil {
		return c.spooled
	}
	<-c.ready
	data := c.data
	if s.format == direct {
		data = data[headerSize:]
	}
	return io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))
}

// readReplies marks each path of the batches as done once the host has imported it.
func (s *stream) readReplies(session *hostSession, batches <-chan batch) error {
	id, _, err := session.readGreeting()
	if err != nil {
		return session.explain(err)
	}
	s.control.watch(id)
	// A stream may never get a batch, and then has no reason to wait for Nix.
	readHello := sync.OnceValue(session.replies.Hello)
	for b := range batches {
		for i, it := range b {
			err := readHello()
			if err == nil {
				err = session.replies.Imported()
			}
			if err != nil {
				return importFailed(session.explain(err), b[i:])
			}
			s.progress.update(func(progress *Progress) {
				progress.Paths++
				progress.Bytes += it.NarSize
				if it.base != nil {
					progress.Deltas++
				}
			})
			s.queue.markDone(it, i == len(b)-1)
		}
	}
	return nil
}

// importFailed adds to a *HostError the path that the host was at, which is the first of those left in its batch.
func importFailed(err error, left batch) error {
	failed, ok := errors.AsType[*HostError](err)
	if !ok {
		return err
	}
	failed.Path = left[0].Path
	return withBases(err, left)
}
