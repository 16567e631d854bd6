package deploy

import (
	"context"
	"errors"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy/hostjob"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/push"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

// Forget releases the systems that the deployer keeps for a deployment as bases for deltas.
func Forget(identity string) error { return push.Forget(identity) }

// findSystem looks for the system on the deployer. It may be missing if something else supplies it,
// or if the host has had it before.
func (d *deployment) findSystem(ctx context.Context) error {
	store, done := d.Store.Shared()
	defer done()
	var err error
	if d.Substitute || d.Rebuild != nil || d.Previous == d.System {
		if d.local, err = store.Has(ctx, d.System); errors.Is(err, nixstore.ErrNoNix) {
			err = nil
		}
	} else {
		d.local, err = true, store.Fetch(ctx, d.System)
	}
	if err != nil || !d.local {
		return err
	}
	d.platform, err = PlatformOf(ctx, store, d.System)
	return err
}

// copySystem puts the closure on the host once, where it stays rooted until the deployment ends.
func (d *deployment) copySystem(ctx context.Context, s *hostjob.Session) error {
	if d.copied || d.Rebuild != nil {
		return nil
	}
	if !d.local && !d.Substitute {
		if host, err := s.Status(ctx); err != nil || host.Target != "" {
			return err
		}
		if err := d.Store.Fetch(ctx, d.System); err != nil {
			return err
		}
	}
	request := push.Request{
		Store:      d.Store,
		Paths:      []nixstore.Path{d.System},
		Conn:       d.conn,
		Substitute: d.Substitute,
		Identity:   d.Identity,
		Progress:   func(progress push.Progress) { d.say("%s", progress) },
		Redial: func(ctx context.Context) (*remote.Conn, error) {
			err := d.reconnect(ctx)
			return d.conn, err
		},
		Before: func(context.Context) error {
			host, err := s.Status(ctx)
			if remote.Disconnected(err) {
				// The copy resumes by itself, and the supervisor checks the platform again.
				return nil
			} else if err != nil {
				return err
			}
			return CheckPlatform(d.platform, host.Machine)
		},
	}
	if d.Previous != "" {
		request.Bases = []nixstore.Path{d.Previous}
	}
	copied, err := push.Closure(ctx, request)
	d.cleanups = append(d.cleanups, copied.Release)
	d.copied = err == nil
	return err
}
