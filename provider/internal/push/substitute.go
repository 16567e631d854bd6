package push

import (
	"context"
	"errors"
	"slices"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

// pull lets the host take what it can from its binary caches.
func (p *push) pull(ctx context.Context, s *survey) error {
	lacking := slices.Concat(s.stillAbsent(), nixstore.Paths(s.missing()))
	if !p.Substitute || len(lacking) == 0 {
		return nil
	}
	p.meter.announce("the host is asking its binary caches for %d paths", len(lacking))
	detail := "none of the host's caches has it, or none answered"
	err := substitute(ctx, p.Conn, p.hold, lacking)
	if failed, ok := errors.AsType[*HostError](err); ok {
		detail = failed.Error()
		p.meter.announce("the host's binary caches failed: %s", failed.Output)
	} else if err != nil {
		return err
	}
	if err := s.askAgain(ctx, lacking); err != nil {
		return err
	}
	fetched := len(lacking) - len(s.stillAbsent()) - len(s.missing())
	p.meter.update(func(progress *Progress) { progress.Substituted += fetched })
	p.meter.announce("the host fetched %d of %d paths from its binary caches", fetched, len(lacking))
	if absent := s.stillAbsent(); len(absent) > 0 {
		return &nixstore.MissingError{Path: absent[0], Detail: detail}
	}
	return nil
}

// substitute has the host fetch what it can from its binary caches. That takes a
// session of its own, because a failing cache may end it, and the hold must last.
func substitute(ctx context.Context, conn *remote.Conn, h *hold, paths []nixstore.Path) error {
	s, err := insistOnSession(ctx, conn, h.root, serveScript, append(nixstore.ImpatientOptions(), "--option", "keep-going", "true")...)
	if err != nil {
		return err
	}
	defer s.Close()
	go func() { _, _ = s.Stdin.Write(nixstore.Request{}.Hello().Substitute(paths)) }()

	id, _, err := s.greeting()
	if err == nil {
		h.watch(id)
		err = s.replies.Hello()
	}
	if err == nil {
		_, err = s.replies.Paths()
	}
	return s.explain(err)
}
