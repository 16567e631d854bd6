// Package push copies the closure of store paths to a host, over SSH and `nix-store --serve`.
//
// One session, the hold, asks what the host lacks and keeps the answer true.
// A few more, the lanes, each carry a stream of imports that waits for no reply.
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
	// Progress gets a report at each event and every few seconds. It must not block.
	Progress func(Progress)
}

// A Result describes a push, also one that failed.
type Result struct {
	Progress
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
	return closure(ctx, request, defaultTuning)
}

// Forget lets the local garbage collector have the systems that were kept for an identity.
func Forget(identity string) error { return baseRoots(Request{Identity: identity}).Release() }

func baseRoots(request Request) nixstore.Roots {
	return nixstore.Roots{Store: request.Store, Kind: "deployed", Owner: request.Identity, Limit: 2, MaxAge: 180 * 24 * time.Hour}
}

// A push is the state that lasts from one attempt to the next.
type push struct {
	Request
	tuning    tuning
	meter     meter
	inventory *inventory

	hold *hold
	// leftovers are the host's sessions of failed attempts, which may hold locks.
	leftovers []string
	approved  bool
	rooting   sync.WaitGroup

	retries
}

func closure(ctx context.Context, request Request, t tuning) (Result, error) {
	p := &push{Request: request, tuning: t, hold: newHold(request.Conn, request.Root, t), meter: meter{start: time.Now(), listen: request.Progress}}
	err := p.attempt(ctx)
	for err != nil {
		if err = p.recover(ctx, err); err != nil {
			break
		}
		err = p.attempt(ctx)
	}
	p.rooting.Wait()

	if err != nil {
		p.hold.stop(p.hold.others())
		p.hold.release()
	}
	return Result{Progress: p.meter.read(), Conn: p.Conn, Release: p.hold.release}, err
}

func (p *push) attempt(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	// The host starts its programs while we read the local store.
	first := openFirstLane(ctx, p.Conn, p.Root)
	local, err := p.Store.Open(ctx)
	if err != nil {
		return err
	}
	defer local.Close()
	s, err := p.survey(ctx, local)
	if err != nil {
		return err
	}
	if !p.approved {
		if err := p.approve(ctx, s, local); err != nil {
			return err
		}
	}
	if err := p.pull(ctx, s); err != nil {
		return err
	}
	return p.send(ctx, s, local, first)
}

// survey begins a new hold, which takes over from that of an earlier attempt.
func (p *push) survey(ctx context.Context, local *nixstore.Session) (_ *survey, err error) {
	if p.inventory == nil {
		hints := p.Bases
		if p.Identity != "" {
			hints = slices.Concat(hints, baseRoots(p.Request).Paths())
		}
		if p.inventory, err = takeInventory(local, p.Request, hints); err != nil {
			return nil, err
		}
	}
	previous := p.hold
	defer previous.release()
	if previous.greeted {
		p.leftovers = append(append(p.leftovers, previous.id), previous.others()...)
	}

	p.hold = newHold(p.Conn, p.Root, p.tuning)
	s := &survey{inventory: p.inventory, hold: p.hold, has: map[nixstore.Path]bool{}, hashes: map[nixstore.Path]string{}}
	if err := s.begin(ctx, p.failures > 0); err != nil {
		return nil, err
	}
	// Only now does the new hold keep all that the old one did.
	p.hold.stop(p.leftovers)
	p.leftovers = nil
	return s, nil
}

// approve passes the last checks before the host is changed.
func (p *push) approve(ctx context.Context, s *survey, local *nixstore.Session) error {
	if p.Before != nil {
		if err := p.Before(ctx); err != nil {
			return refusal{err}
		}
	}
	p.approved = true
	if err := p.checkRoom(s.missing()); err != nil {
		return err
	}
	// The host may run a system that reached it from this machine by other means.
	if running := p.hold.facts.running; len(s.shared()) == 0 && len(s.missing()) > 0 {
		if err := s.addOldSystem(local, running); err != nil {
			return err
		}
		s.has[running] = true
	}
	p.keepBases(ctx, s.shared())
	return nil
}

func (p *push) checkRoom(missing []nixstore.Info) error {
	// Every path takes at least a block, and a row in Nix's database.
	const perPath = 8 << 10
	p.room = DiskError{Need: nixstore.Size(missing) + int64(len(missing))*perPath, Free: p.hold.facts.free}
	if room := p.room; room.Free >= 0 && room.Need > room.Free {
		return &room
	}
	return nil
}

// keepBases roots the new system and the one that the host has, since a rollback may leave it on either.
func (p *push) keepBases(ctx context.Context, shared []nixstore.Path) {
	if p.Identity == "" || len(p.inventory.absent) > 0 {
		return
	}
	paths := slices.Compact(slices.Concat(shared[:min(len(shared), 1)], p.Paths))
	p.rooting.Go(func() {
		if err := baseRoots(p.Request).Keep(context.WithoutCancel(ctx), paths...); err != nil {
			p.meter.announce("the next deploy may have to do without deltas: %v", err)
		}
	})
}
