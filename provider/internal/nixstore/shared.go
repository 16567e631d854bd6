package nixstore

import "context"

// A sharedSession is opened by the first question that needs it.
type sharedSession struct{ session *Session }

// Shared returns the same store, for one goroutine, with all its questions put to one nix-store,
// since starting that takes longer than most answers. Nix remembers what it has answered, so call done soon.
func (s Store) Shared() (store Store, done func()) {
	s.shared = &sharedSession{}
	return s, s.shared.close
}

func (s *sharedSession) close() {
	if s != nil && s.session != nil {
		s.session.Close()
		s.session = nil
	}
}

// ask runs a question in the shared session, or else in one of its own.
func (s Store) ask(ctx context.Context, question func(*Session) error) (err error) {
	if s.shared == nil {
		var done func()
		s, done = s.Shared()
		defer done()
	}
	if s.shared.session == nil {
		if s.shared.session, err = s.Open(ctx); err != nil {
			return err
		}
	}
	if err = question(s.shared.session); err != nil {
		s.shared.close()
	}
	return err
}
