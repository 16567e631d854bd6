package hostjob

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

// slowestUpload, in bytes a second, sets how long a job may take to arrive.
const slowestUpload = 20 << 10

// A Decision is the deployer's answer to a job that waits for one. The first that arrives counts.
type Decision string

// The decisions.
const (
	// Undecided only asks how the job stands.
	Undecided Decision = ""
	Confirm   Decision = "confirm"
	Reject    Decision = "reject"
	// LockedOut is Reject because no new login works. It lets the host restart if it cannot switch back.
	LockedOut Decision = "locked-out"
)

// A Watch says how to wait for a report. The host gives a sign of life each second, so that a link which
// activation has silently broken is given up long before keepalives would notice.
type Watch struct {
	// Silence is how long the host may say nothing before the wait ends in a *remote.LostError.
	Silence time.Duration
	// Alive, if set, hears of each sign of life. The first means that the job has reached the host.
	Alive func()
	// Output, if set, gets all the lines that the job's programs have printed so far, with each sign of life and
	// with the report. They may hold secrets.
	Output func(lines []string)
}

// A Session is one command on a host, which reports the host's status, takes a job and then a decision.
// A method whose context ends closes the session.
type Session struct {
	conn     *remote.Conn
	process  *remote.Process
	messages messageReader
	cancel   context.CancelCauseFunc
	status   func() (*Status, error)
	// hasGzip is known once status has returned.
	hasGzip bool
}

// Open starts a session without waiting for the host. ctx governs only that; the caller must Close the session.
func Open(ctx context.Context, conn *remote.Conn, query Query) (*Session, error) {
	return open(ctx, conn, remote.Command{Script: launchScript(), Args: query.arguments(), Root: true})
}

func open(ctx context.Context, conn *remote.Conn, command remote.Command) (*Session, error) {
	lifetime, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	s := &Session{conn: conn, cancel: cancel}
	defer s.closeWith(ctx)()
	process, err := conn.Start(lifetime, command)
	if err != nil {
		s.Close()
		return nil, err
	}
	s.process = process
	s.messages = newMessageReader(process.Stdout)
	s.status = sync.OnceValues(func() (*Status, error) {
		found, err := s.next(nil)
		if err != nil {
			return nil, err
		}
		s.hasGzip = found.has(keyGzip)
		return found.status(), nil
	})
	return s, nil
}

// Conn returns the connection that the session runs on.
func (s *Session) Conn() *remote.Conn { return s.conn }

// Close ends the session. A job that it has started goes on.
func (s *Session) Close() { s.cancel(nil) }

// Status returns the answer to the session's query. It may be called often and concurrently, and reads once.
func (s *Session) Status(ctx context.Context) (*Status, error) {
	defer s.closeWith(ctx)()
	return s.status()
}

// Start sends a job, and returns once that waits for a decision or has ended. After an error that is no
// *ContentError the job may be running all the same, and Follow finds out.
func (s *Session) Start(ctx context.Context, job Job, watch Watch) (*Report, error) {
	defer s.closeWith(ctx)()
	if _, err := s.status(); err != nil {
		return nil, err
	}
	go func() {
		// A failure to write shows in the reply, which says more.
		if unreadable, ok := errors.AsType[*ContentError](job.send(s.process.Stdin, s.hasGzip)); ok {
			s.cancel(unreadable)
		}
	}()
	return s.report(time.Duration(job.size())*time.Second/slowestUpload, watch)
}

// Decide answers the job that Start left waiting, and returns once that has ended. The session is root already,
// so a rejection gets through even if the new system refuses logins or sudo. A confirmation belongs in Follow,
// over a new connection, where it shows that both work.
func (s *Session) Decide(ctx context.Context, decision Decision, watch Watch) (*Report, error) {
	defer s.closeWith(ctx)()
	// A failure to write shows in the reply, which says more.
	go func() { _, _ = fmt.Fprintln(s.process.Stdin, decision) }()
	return s.report(0, watch)
}

// Follow reaches a job from a new session. With a decision it passes that on and returns once the job has ended.
// Undecided also returns when the job waits for a decision. A job that has not reached the host never starts
// after this, and ends as Unstarted.
func Follow(ctx context.Context, conn *remote.Conn, id ID, decision Decision, watch Watch) (*Report, error) {
	args := []string{string(id), string(decision)}
	s, err := open(ctx, conn, remote.Command{Script: followScript(), Args: args, Root: true})
	if err != nil {
		return nil, err
	}
	defer s.Close()
	defer s.closeWith(ctx)()
	return s.report(0, watch)
}

// closeWith closes the session if ctx ends before stop is called.
func (s *Session) closeWith(ctx context.Context) (stop func() bool) {
	return context.AfterFunc(ctx, func() { s.cancel(context.Cause(ctx)) })
}

func (s *Session) next(heard func(key, message)) (message, error) {
	found, err := s.messages.next(heard)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, cmp.Or(s.process.Wait(), err)
	}
	return found, err
}

// report reads the report on a job. The first sign of life may take longer than the others by the time of upload.
func (s *Session) report(upload time.Duration, watch Watch) (*Report, error) {
	silence := time.AfterFunc(upload+watch.Silence, func() {
		s.cancel(&remote.LostError{Address: s.conn.Address(), Err: errors.New("the host fell silent")})
	})
	defer silence.Stop()
	found, err := s.next(func(heard key, soFar message) {
		silence.Reset(watch.Silence)
		if heard == keyWaiting && watch.Alive != nil {
			watch.Alive()
		}
		if (heard == keyWaiting || heard == keyEnd) && watch.Output != nil {
			watch.Output(soFar[keyLive])
		}
	})
	if err != nil {
		return nil, err
	}
	report := found.report()
	report.Host = found.status()
	return &report, nil
}
