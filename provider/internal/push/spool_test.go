package push

import (
	"context"
	"errors"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

// addZeros holds an encoding of one chunk, if the spool has room. before runs ahead of the chunk.
func addZeros(s *spool, size int64, before func(context.Context, *encoding) error) *encoding {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := s.add(batch{{Info: pathInfo("zeros", size)}}, func(ctx context.Context, e *encoding, to chan<- *chunk) error {
		if before != nil {
			if err := before(ctx, e); err != nil {
				return err
			}
		}
		return (&chunker{chunks: to}).emitPlain(ctx, make([]byte, size))
	})
	if e != nil {
		e.holders++
	}
	return e
}

func TestTheSpoolIsNamelessAndBoundedAndExpires(t *testing.T) {
	folder := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		s := &spool{folders: []string{folder + "/absent", folder}, limit: 250_000, keepFor: time.Minute}
		s.join(nil)
		held := []*encoding{addZeros(s, 100_000, nil), addZeros(s, 100_000, nil)}
		synctest.Wait()
		names, err := os.ReadDir(folder)
		testenv.Must(t, err)
		info, err := held[0].file.Stat()
		testenv.Must(t, err)
		if len(names) > 0 || info.Mode().Perm() != 0o600 {
			t.Errorf("the folder has %v, and a file the mode %v", names, info.Mode())
		}
		if addZeros(s, 100_000, nil) != nil {
			t.Error("the spool grew beyond its limit")
		}
		s.leave(held)

		s.join(nil)
		third := addZeros(s, 100_000, nil)
		time.Sleep(time.Hour)
		s.mu.Lock()
		if len(s.encodings) != 2 || s.encodings[0] != held[1] || s.used != 200_000 {
			t.Errorf("the oldest did not make room: %d encodings, %d bytes", len(s.encodings), s.used)
		}
		s.mu.Unlock()
		s.leave([]*encoding{third})
		time.Sleep(time.Hour)
		s.mu.Lock()
		defer s.mu.Unlock()
		if _, err := third.file.Stat(); err == nil || s.used != 0 {
			t.Errorf("%d bytes are left an hour after the last transfer", s.used)
		}
	})
}

func TestAnEncodingStopsOnlyWhenItsLastHolderLeaves(t *testing.T) {
	folder := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		s := &spool{folders: []string{folder}, limit: mb}
		s.join(nil)
		s.join(nil)
		var stopped bool
		e := addZeros(s, 100, func(ctx context.Context, _ *encoding) error {
			<-ctx.Done()
			stopped = true
			return ctx.Err()
		})
		synctest.Wait()
		e.holders++
		for _, want := range []bool{false, true} {
			s.leave([]*encoding{e})
			if synctest.Wait(); stopped != want {
				t.Errorf("stopped is %v with %d holders", stopped, e.holders)
			}
		}
		if s.used != 0 {
			t.Errorf("%d bytes are left", s.used)
		}
	})
}

func TestADiskThatFillsUpTurnsTheSpoolOff(t *testing.T) {
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	testenv.Must(t, err)
	s := &spool{folders: []string{t.TempDir()}, limit: mb}
	s.join(nil)
	e := addZeros(s, 100, func(_ context.Context, e *encoding) error {
		defer e.file.Close()
		e.file = full
		return nil
	})
	defer s.leave([]*encoding{e})
	if err := e.replay(t.Context(), nil); !errors.Is(err, errSpool) || !s.failed {
		t.Errorf("got %v; the spool is off: %v", err, s.failed)
	}
}
