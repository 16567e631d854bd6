package deploy

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

const (
	// headStart is how long a route may take before the next is tried beside it.
	headStart = 2 * time.Second
	// lastChance is what the other routes get once one has met a host that turned it down.
	lastChance = 5 * time.Second
)

func (d *deployment) use(conn *remote.Conn) {
	d.conn, d.result.HostKey = conn, conn.HostKey()
	d.cleanups = append(d.cleanups, func() { conn.Close() })
}

// connect makes the first connection, and pins the host's key for all later ones.
func (d *deployment) connect(ctx context.Context) error {
	d.say("connecting")
	ctx, cancel := context.WithTimeout(ctx, d.ConnectTimeout)
	defer cancel()
	conn, route, err := race(ctx, &d.SSH, d.FormerSSH, &d.SSH, d.InitialSSH)
	if err != nil {
		return err
	}
	d.use(conn)
	d.result.Proven = route == &d.SSH
	d.SSH.HostKey, d.SSH.FirstBoot = cmp.Or(d.SSH.HostKey, conn.HostKey()), false
	// From here on FormerSSH is the way that worked before activation, if that is another.
	d.FormerSSH = nil
	if !d.result.Proven {
		d.FormerSSH = new(conn.Config())
	}
	return nil
}

// reconnect replaces a connection that is lost.
func (d *deployment) reconnect(ctx context.Context) error {
	d.conn.Close()
	return d.redial(ctx)
}

// redial makes a new connection by either route.
func (d *deployment) redial(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, d.ConnectTimeout)
	defer cancel()
	conn, _, err := race(ctx, &d.SSH, d.FormerSSH, &d.SSH)
	if err == nil {
		d.use(conn)
	}
	return err
}

// logIn makes a new connection with the settings that must work from now on.
func (d *deployment) logIn(ctx context.Context) error {
	conn, err := remote.Await(ctx, d.SSH)
	if err == nil {
		d.use(conn)
		d.result.Proven = true
	}
	return err
}

// prove keeps settings that have never worked from being taken for good ones.
func (d *deployment) prove(ctx context.Context) error {
	if d.result.Proven {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, d.ConfirmTimeout)
	defer cancel()
	return d.logIn(ctx)
}

// race waits for the host on several routes, starting each when the one before has
// failed once or is slow. It skips nil routes. Of several errors it prefers that of
// a host that answered, then that of the main route.
func race(ctx context.Context, main *remote.Config, routes ...*remote.Config) (*remote.Conn, *remote.Config, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var (
		lock    sync.Mutex
		running sync.WaitGroup
		winner  *remote.Conn
		route   *remote.Config
		failure error
	)
	finish := func(config *remote.Config, conn *remote.Conn, err error) {
		lock.Lock()
		defer lock.Unlock()
		switch {
		case err == nil && winner == nil:
			winner, route = conn, config
			cancel()
		case err == nil:
			conn.Close()
		default:
			if answered(err) || config == main {
				time.AfterFunc(lastChance, cancel)
			}
			if failure == nil || answered(err) && !answered(failure) || answered(err) == answered(failure) && config == main {
				failure = err
			}
		}
	}
	for _, config := range routes {
		if config == nil {
			continue
		}
		turn, pass := context.WithTimeout(ctx, headStart)
		try := *config
		try.OnRetry = func(err error, pause time.Duration) {
			pass()
			if config.OnRetry != nil {
				config.OnRetry(err, pause)
			}
		}
		running.Go(func() {
			defer pass()
			conn, err := remote.Await(ctx, try)
			finish(config, conn, err)
		})
		<-turn.Done()
		if ctx.Err() != nil {
			break
		}
	}
	running.Wait()
	if winner != nil {
		return winner, route, nil
	}
	return nil, nil, failure
}

func answered(err error) bool {
	_, login := errors.AsType[*remote.LoginError](err)
	_, hostKey := errors.AsType[*remote.HostKeyError](err)
	return login || hostKey
}
