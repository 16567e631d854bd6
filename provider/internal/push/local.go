package push

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
)

// maxKnownPaths bounds the closures that a pool keeps, to about 20 MB.
const maxKnownPaths = 30_000

// A localStore is the deployer's store for one goroutine. It starts a
// nix-store only for what no other push of the pool has read already.
type localStore struct {
	ctx   context.Context
	store nixstore.Store
	pool  *Pool
	// session is nil until it is needed.
	session *nixstore.Session
}

func (p *push) localStore(ctx context.Context) *localStore {
	return &localStore{ctx: ctx, store: p.Store, pool: p.Pool}
}

func (l *localStore) open() (_ *nixstore.Session, err error) {
	if l.session == nil {
		l.session, err = l.store.Open(l.ctx)
	}
	return l.session, err
}

func (l *localStore) Close() {
	if l.session != nil {
		l.session.Close()
	}
}

// Closure is nixstore.Session.Closure.
func (l *localStore) Closure(paths ...nixstore.Path) ([]nixstore.Info, error) {
	key := fmt.Sprintf("%q %q %q", l.store.Program, l.store.Env, paths)
	closure, err := l.pool.closures.Get(l.ctx, key, func() ([]nixstore.Info, error) {
		session, err := l.open()
		if err != nil {
			return nil, err
		}
		return session.Closure(paths...)
	})
	return slices.Clone(closure), err
}

// Valid is nixstore.Session.Valid, for paths whose closure will be needed.
func (l *localStore) Valid(paths []nixstore.Path) ([]nixstore.Path, error) {
	_, err := l.Closure(paths...)
	if _, missing := errors.AsType[*nixstore.MissingError](err); missing {
		return l.session.Valid(paths)
	}
	return paths, err
}
