// Package push copies the closure of store paths to a host, over SSH and `nix-store --serve`.
//
// A push makes attempts until one succeeds or retry.go gives up. Each attempt has these steps:
//
//  1. Ask the host which paths it lacks (query.go). The control session that asks (control.go)
//     also keeps the host's garbage collector from taking any path that it was asked about.
//  2. Check that they fit on its disk (disk.go), and let it fetch what it can itself (substitute.go).
//  3. Send the rest over a few further sessions, the streams (transfer.go). Each takes batches of
//     paths from one queue (queue.go) and waits for no reply between them.
//
// A stream's data travels in chunks (chunks.go), which are compressed. A path that resembles one that
// both ends have, its base (bases.go), goes as a delta. So does one whose base only the host has
// (hostbases.go). The .sh files are the host's side of each session.
//
// The pushes of a pool encode each batch once (share.go), into a temporary file (spool.go) that all of them send.
package push

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

// A Request says what to copy, and where to.
type Request struct {
	Store nixstore.Store
	Paths []nixstore.Path

	Conn *remote.Conn
	// Redial replaces a connection that was lost. Without it, a lost connection ends the push.
	Redial func(context.Context) (*remote.Conn, error)
	// Pool lets all the pushes that are given it share their work, and bounds their memory and CPU.
	// Without one, the push makes its own.
	Pool *Pool

	// Root is the folder in which the host has mounted another system's disk, such as /mnt.
	// If it is set, the paths go to the store on that disk and not to the host's own.
	Root string

	// Substitute has the host ask its binary caches first. Paths may then be missing from Store.
	Substitute bool
	// Bases are systems that the host probably has, the likeliest first. A wrong one does no harm.
	Bases []nixstore.Path
	// Identity names the deployment on this machine. If it is set, the last
	// two systems stay in Store as bases for the next push, until Forget.
	Identity string

	// Before is called once, after the host has been asked what it lacks and before
	// anything is written there. Its error ends the push and is returned as it is.
	Before func(context.Context) error
	// Progress gets a report at each event and every second. It must not block.
	Progress func(Progress)
}

// A Result describes a push, also one that failed.
type Result struct {
	Progress
	// Warnings are for the user, even if the push succeeded.
	Warnings []string
	// Conn is the last connection in use, for the caller to close. Those that it replaced are closed.
	Conn *remote.Conn
	// Release lets the host's garbage collector have the paths. Call it once they have
	// a root of their own. It is never nil, waits for no answer, and may be called twice.
	// If the connection is lost first, the paths stay safe for two minutes more.
	Release func()
}

// Closure makes the paths, and all that they refer to, valid on the host.
// Its own errors are *DiskError, *HostError, *DamagedError and *nixstore.MissingError.
func Closure(ctx context.Context, request Request) (Result, error) {
	return newPush(request).run(ctx)
}

// Forget lets the local garbage collector have the systems that were kept for an identity.
func Forget(identity string) error { return baseRoots(Request{Identity: identity}).Release() }

func baseRoots(request Request) nixstore.Roots {
	return nixstore.Roots{
		Store:  request.Store,
		Kind:   "deployed",
		Owner:  request.Identity,
		Limit:  2,
		MaxAge: 180 * 24 * time.Hour,
	}
}

// A push is the state that lasts from one attempt to the next.
type push struct {
	Request
	timeouts timeouts
	fastLink fastLink
	progress tracker
	warnings []string
	retries  retries

	local   *localPaths
	control *control
	// staleSessions are the IDs of the host's sessions from failed attempts, which may still hold locks.
	staleSessions []string
	// prepared is set once Request.Before has passed, and disk then has what the copy needed and found.
	prepared bool
	disk     diskCheck
	// rooting is the background work of keepBases.
	rooting sync.WaitGroup
}

func newPush(request Request) *push {
	if request.Pool == nil {
		request.Pool = NewPool()
		request.Pool.spool.keepFor = 0
	}
	return &push{
		Request:  request,
		timeouts: timeouts{heartbeat: 10 * time.Second, idle: time.Minute, keepPaths: 2 * time.Minute},
		fastLink: fastLink{minRate: 150e6, maxRoundTrip: 5 * time.Millisecond, minSize: 64 << 20},
		progress: tracker{start: time.Now(), listen: request.Progress},
		control:  new(control),
	}
}

func (p *push) run(ctx context.Context) (Result, error) {
	err := p.attempt(ctx)
	for err != nil {
		if err = p.prepareRetry(ctx, err); err != nil {
			break
		}
		err = p.attempt(ctx)
	}
	p.rooting.Wait()

	if err != nil {
		p.control.stop(p.control.watchedSessions())
		p.control.release()
	}
	return Result{Progress: p.progress.read(), Warnings: p.warnings, Conn: p.Conn, Release: p.control.release}, err
}

func (p *push) attempt(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	// The host starts the programs of the first stream while we read the local store and ask our questions.
	host := p.host()
	firstStream := sync.OnceValues(func() (*hostSession, error) { return host.startOrDial(ctx, importScript) })
	go firstStream() //nolint:errcheck // send calls it again, for the result.

	store := p.localStore(ctx)
	defer store.Close()
	q, err := p.queryHost(ctx, store)
	if err != nil {
		return err
	}
	if !p.prepared {
		if err := p.prepare(ctx, q, store); err != nil {
			return err
		}
	}
	if err := p.substitute(ctx, q); err != nil {
		return err
	}
	return p.send(ctx, q, store.session, firstStream)
}

func (p *push) host() hostStore { return hostStore{conn: p.Conn, root: p.Root} }

// queryHost starts a new control session, which takes over from that of an earlier attempt.
func (p *push) queryHost(ctx context.Context, store *localStore) (_ *query, err error) {
	if p.local == nil {
		oldSystems := p.Bases
		if p.Identity != "" {
			oldSystems = slices.Concat(oldSystems, baseRoots(p.Request).Paths())
		}
		if p.local, err = readLocalPaths(store, p.Request, oldSystems); err != nil {
			return nil, err
		}
	}
	previous := p.control
	defer previous.release()
	if previous.greeted {
		p.staleSessions = slices.Concat(p.staleSessions, []string{previous.id}, previous.watchedSessions())
	}

	p.control = newControl(p.host(), p.timeouts)
	p.control.listsAtOnce = len(p.local.oldSystems) == 0
	q := newQuery(p.local, p.control)
	if err := q.askWanted(ctx, p.retries.failures > 0); err != nil {
		return nil, err
	}
	// The old control session protected paths from garbage collection until the new one had asked about them.
	p.control.stop(p.staleSessions)
	p.staleSessions = nil
	return q, nil
}

// prepare makes the last checks before the host is changed, and settles which old systems can supply bases.
func (p *push) prepare(ctx context.Context, q *query, store *localStore) error {
	if p.Before != nil {
		if err := p.Before(ctx); err != nil {
			return callerError{err}
		}
	}
	p.prepared = true
	if err := p.checkDisk(ctx, q.missing()); err != nil {
		return err
	}
	// The host has none of the systems that we expected, but the one that it runs may be in the local store too.
	if len(q.sharedSystems()) == 0 && len(q.missing()) > 0 {
		running := p.control.facts.running
		if err := q.addOldSystem(store, running); err != nil {
			return err
		}
		q.has[running] = true
	}
	p.keepBases(ctx, q.sharedSystems())
	return nil
}

// keepBases roots the new system and the one that the host has, since a rollback may leave it on either.
func (p *push) keepBases(ctx context.Context, shared []nixstore.Path) {
	if p.Identity == "" || len(p.local.absent) > 0 {
		return
	}
	paths := slices.Compact(slices.Concat(firstOf(shared), p.Paths))
	p.rooting.Go(func() {
		if err := baseRoots(p.Request).Keep(context.WithoutCancel(ctx), paths...); err != nil {
			p.progress.announce("the next deploy may have to do without deltas: %v", err)
		}
	})
}

// firstOf returns a list of the first system, or an empty one.
func firstOf(systems []nixstore.Path) []nixstore.Path { return systems[:min(len(systems), 1)] }
