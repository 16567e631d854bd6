package deploy

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

// A session is a script that runs on the host and prints reports.
type session struct {
	conn    *remote.Conn
	process *remote.Process
	reports reportReader
	cancel  context.CancelCauseFunc
	// status returns the first report of the launch script, however often it is called.
	status func() (*Status, error)
}

func startSession(ctx context.Context, conn *remote.Conn, command remote.Command) (*session, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	process, err := conn.Start(ctx, command)
	if err != nil {
		cancel(nil)
		return nil, err
	}
	s := &session{conn: conn, process: process, reports: newReportReader(process.Stdout), cancel: cancel}
	s.status = sync.OnceValues(func() (*Status, error) {
		found, err := s.next(nil)
		if err != nil {
			return nil, err
		}
		return found.status(), nil
	})
	return s, nil
}

// openSession starts the script that inspects the host and then waits for a job.
func (d *deployment) openSession(ctx context.Context) (*session, error) {
	return startSession(ctx, d.conn, d.question().command(launchScript))
}

func (d *deployment) question() Question {
	question := Question{System: d.System, Specialisation: d.Specialisation, Files: slices.Clone(d.Files)}
	for _, path := range d.Remove {
		if !slices.ContainsFunc(d.Files, func(file File) bool { return file.Path == path }) {
			question.Files = append(question.Files, unwanted(path))
		}
	}
	return question
}

func (s *session) close() { s.cancel(nil) }

func (s *session) next(waiting func()) (report, error) {
	found, err := s.reports.next(waiting)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, cmp.Or(s.process.Wait(), err)
	}
	return found, err
}

// watch reads the report on a job. The host gives a sign of life each second, so a link
// that activation has silently broken is given up long before keepalives would notice.
func (s *session) watch(first, patience time.Duration, waiting func()) (report, error) {
	silence := time.AfterFunc(first+patience, func() {
		s.cancel(&remote.LostError{Address: s.conn.Address(), Err: errors.New("the host fell silent")})
	})
	defer silence.Stop()
	return s.next(func() {
		silence.Reset(patience)
		waiting()
	})
}
