package deploy

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy/hostjob"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/push"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/target"
)

type (
	// A Status is what a host says about itself.
	Status = hostjob.Status
	// A Query asks a host for more than it always tells.
	Query = hostjob.Query
)

// A Host is a machine that we have logged in to. It replaces a connection that is lost, and holds every later one
// to the host key of the first. It is not safe for concurrent use.
type Host struct {
	routes target.Routes
	// configuredKeys are the host keys that the caller trusts. routes holds the host to the one that it showed.
	configuredKeys string
	events         func(Event)

	// conn is the connection in use. Earlier ones that still work stay open, since a session on them may be
	// keeping the system from the garbage collector.
	conn           *remote.Conn
	mainRouteWorks bool
	// session made the latest inspection and waits for a job, which saves Activate a round trip.
	session *hostjob.Session
	// staged is the system that Stage has put on the host.
	staged       nixstore.Path
	copyWarnings []string

	cleanups []func()
}

// Open logs in to a host. events, if set, hears of the progress of every step. It must not block, and may be
// called from several goroutines. The caller must Close the host.
func Open(ctx context.Context, routes target.Routes, events func(Event)) (*Host, error) {
	h := &Host{routes: routes, configuredKeys: routes.Main.HostKey, events: events}
	h.emit(Event{Kind: Connecting})
	byMain, err := h.dial(ctx, routes)
	if err != nil {
		return nil, err
	}
	h.mainRouteWorks = byMain
	h.routes = routes.Pinned(h.conn, byMain)
	return h, nil
}

// Close ends the connections, and lets the host's garbage collector have a system that was staged and not kept.
// A trial that is still open is rolled back by the host when its time is up.
func (h *Host) Close() {
	h.setSession(nil)
	for _, cleanup := range slices.Backward(h.cleanups) {
		cleanup()
	}
	h.cleanups = nil
}

// Key returns the host key of the latest login, as a line of a .pub file.
func (h *Host) Key() string { return h.conn.HostKey() }

// Distant reports whether a login to the host takes long enough to be worth target.Routes.KeepLogin.
func (h *Host) Distant() bool { return h.conn.Distant() }

// MainRouteWorks reports whether a login has worked with the settings that must work from now on.
func (h *Host) MainRouteWorks() bool { return h.mainRouteWorks }

// CopyWarnings returns what the user should know about the copy that Stage made.
func (h *Host) CopyWarnings() []string { return h.copyWarnings }

func (h *Host) dial(ctx context.Context, routes target.Routes) (byMain bool, _ error) {
	conn, byMain, err := routes.Connect(ctx, func(err error, pause time.Duration) {
		h.emit(Event{Kind: WaitingForSSH, Err: err, Duration: pause})
	})
	if err != nil {
		return false, err
	}
	h.conn = conn
	h.cleanups = append(h.cleanups, func() { conn.Close() })
	return byMain, nil
}

// reconnect replaces a connection that is lost, by any route.
func (h *Host) reconnect(ctx context.Context) error {
	h.conn.Close()
	// A session on that connection may have been all that kept the staged system from the garbage collector.
	h.staged = ""
	_, err := h.dial(ctx, h.routes)
	return err
}

// logInAgain makes a new connection by the main route. It waits until ctx ends, which must have a deadline.
func (h *Host) logInAgain(ctx context.Context) error {
	deadline, _ := ctx.Deadline()
	_, err := h.dial(ctx, target.Routes{Main: h.routes.Main, Timeout: time.Until(deadline)})
	h.mainRouteWorks = h.mainRouteWorks || err == nil
	return err
}

// emitLines returns a function that makes an event of each line of output.
func (h *Host) emitLines(kind EventKind) func(line string) {
	return func(line string) { h.emit(Event{Kind: kind, Subject: line}) }
}

func (h *Host) setSession(session *hostjob.Session) {
	if h.session != nil {
		h.session.Close()
	}
	h.session = session
}

// Inspect reads the host with one command, and changes nothing.
func (h *Host) Inspect(ctx context.Context, query Query) (*Status, error) {
	if err := h.beginInspection(ctx, query); err != nil {
		return nil, err
	}
	return h.session.Status(ctx)
}

// beginInspection sends the query, and does not wait for the answer.
func (h *Host) beginInspection(ctx context.Context, query Query) error {
	session, err := hostjob.Open(ctx, h.conn, query)
	h.setSession(session)
	return err
}

// AwaitRest is Inspect for a host that may be rolling back, restarting or out of reach. It tries until ctx ends for
// a status that shows no job, and nothing left of one. A boot whose ID is endingBoot does not count.
func (h *Host) AwaitRest(ctx context.Context, query Query, endingBoot string) (*Status, error) {
	for {
		status, err := h.inspectAnew(ctx, query)
		if err == nil && !status.Busy && !status.Interrupted && status.BootID != endingBoot {
			return status, nil
		}
		if !sleep(ctx, busyPause) {
			return nil, cmp.Or(err, ErrBusy)
		}
	}
}

// Holds reports whether the host's store has the whole of a system.
func (h *Host) Holds(ctx context.Context, system nixstore.Path) (bool, error) {
	// Nix lists the closure only of a valid path, and so not of one that a broken copy has left.
	status, err := hostjob.Inspect(ctx, h.conn, Query{ClosureOf: hostjob.Link(system)})
	return err == nil && len(status.Closure) > 0, err
}

// Stage puts the request's system on the host, where it is safe from the garbage collector until Close. Nothing
// that runs is changed, so a whole fleet may be staged at once. With Request.Rebuild it only checks the platform.
//
// It returns what Inspect would for request.Query(). The inspection and the copy's first question travel together,
// which saves a round trip; so the status may be from before the copy, unless the request wants a trial boot.
func (h *Host) Stage(ctx context.Context, request Request) (*Status, error) {
	if err := request.Validate(); err != nil {
		return nil, err
	}
	if err := h.beginInspection(ctx, request.Query()); err != nil {
		return nil, err
	}
	if h.staged != request.System {
		if err := h.copySystem(ctx, request); err != nil {
			return nil, err
		}
		h.staged = request.System
	}
	if h.session.Conn() != h.conn {
		// The copy has replaced a lost connection, and the inspection went with that.
		return h.Inspect(ctx, request.Query())
	}
	status, err := h.session.Status(ctx)
	if err == nil && request.WantsTrialBoot() && status.Target == "" {
		// Only a host that holds the system can say whether that needs a reboot.
		return h.Inspect(ctx, request.Query())
	}
	return status, err
}

func (h *Host) copySystem(ctx context.Context, request Request) error {
	if request.BuildOnTarget {
		return h.buildSystem(ctx, request)
	}
	local, platform, err := lookUpSystem(ctx, request.Store, request.System)
	if err != nil {
		return err
	}
	checkPlatform := func(ctx context.Context) error {
		status, err := h.session.Status(ctx)
		if remote.Disconnected(err) {
			// The connection is replaced further on, and the job checks the platform again.
			return nil
		} else if err != nil {
			return err
		}
		return CheckPlatform(platform, status.Machine)
	}
	if request.Rebuild != nil {
		return checkPlatform(ctx)
	}
	if !local && !request.Substitute {
		if held, err := h.Holds(ctx, request.System); err != nil || held {
			return err
		}
		if err := request.Store.Fetch(ctx, request.System); err != nil {
			return err
		}
	}

	copying := push.Request{
		Store:      request.Store,
		Paths:      []nixstore.Path{request.System},
		Conn:       h.conn,
		Substitute: request.Substitute,
		Identity:   request.Identity,
		Pool:       request.Pool,
		Before:     checkPlatform,
		Progress:   func(progress push.Progress) { h.emit(Event{Kind: Copying, Copy: progress}) },
		Redial: func(ctx context.Context) (*remote.Conn, error) {
			err := h.reconnect(ctx)
			return h.conn, err
		},
	}
	if request.Previous != "" {
		copying.Bases = []nixstore.Path{request.Previous}
	}
	copied, err := push.Closure(ctx, copying)
	h.cleanups = append(h.cleanups, copied.Release)
	h.copyWarnings = copied.Warnings
	return err
}

// lookUpSystem says whether the deployer's store holds a system, and if so what that is built for.
func lookUpSystem(ctx context.Context, store nixstore.Store, system nixstore.Path) (bool, string, error) {
	store, done := store.Shared()
	defer done()
	local, err := store.Has(ctx, system)
	if errors.Is(err, nixstore.ErrNoNix) {
		// The host may hold the system, or get it from a cache.
		return false, "", nil
	} else if err != nil || !local {
		return false, "", err
	}
	platform, err := PlatformOf(ctx, store, system)
	return true, platform, err
}

// Forget releases the systems that the deployer keeps for a Request.Identity as bases for deltas.
func Forget(identity string) error { return push.Forget(identity) }
