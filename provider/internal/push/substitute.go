package push

import (
	"context"
	"errors"
	"slices"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
)

// substitute lets the host take what it can from its binary caches.
func (p *push) substitute(ctx context.Context, q *query) error {
	lacking := slices.Concat(q.stillAbsent(), nixstore.Paths(q.missing()))
	if !p.Substitute || len(lacking) == 0 {
		return nil
	}
	p.progress.announce("the host is asking its binary caches for %d paths", len(lacking))
	detail := "none of the host's caches has it, or none answered"
	err := p.requestSubstitution(ctx, lacking)
	if failed, ok := errors.AsType[*HostError](err); ok {
		detail = failed.Error()
		p.progress.announce("the host's binary caches failed: %s", failed.Output)
	} else if err != nil {
		return err
	}
	if err := q.askAgain(ctx, lacking); err != nil {
		return err
	}
	fetched := len(lacking) - len(q.stillAbsent()) - len(q.missing())
	p.progress.update(func(progress *Progress) { progress.Substituted += fetched })
	p.progress.announce("the host fetched %d of %d paths from its binary caches", fetched, len(lacking))
	if absent := q.stillAbsent(); len(absent) > 0 {
		return &nixstore.MissingError{Path: absent[0], Detail: detail}
	}
	return nil
}

// requestSubstitution takes a session of its own, because a failing
// cache may end it, and the control session must last.
func (p *push) requestSubstitution(ctx context.Context, paths []nixstore.Path) error {
	options := append(nixstore.FailFastOptions(), "--option", "keep-going", "true")
	session, err := p.host().startOrDial(ctx, serveScript, options...)
	if err != nil {
		return err
	}
	defer session.Close()
	go func() { _, _ = session.Stdin.Write(nixstore.Request{}.Hello().Substitute(paths)) }()

	id, _, err := session.readGreeting()
	if err == nil {
		p.control.watch(id)
		err = session.replies.Hello()
	}
	if err == nil {
		_, err = session.replies.Paths()
	}
	return session.explain(err)
}
