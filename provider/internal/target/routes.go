package target

import (
	"cmp"
	"context"
	"reflect"
	"strings"
	"sync"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

const (
	// newHostTimeout is the wait for a machine that may still be booting.
	newHostTimeout = 5 * time.Minute
	// knownHostTimeout is the wait for a machine that has answered before.
	knownHostTimeout = 2 * time.Minute

	// nextRouteDelay is how long a route may take before the next one is tried beside it.
	nextRouteDelay = 2 * time.Second
	// gracePeriod is how long the other routes may go on once the main route has failed, or a host has refused one.
	gracePeriod = 5 * time.Second
)

// Routes are the ways to a host whose SSH settings a deployment may be about to change.
type Routes struct {
	// Main has the settings that must work from now on.
	Main remote.Config
	// Former, which is tried first, and Initial, which is tried last, may reach a host on which Main does not
	// work yet. Either may be nil.
	Former, Initial *remote.Config
	// Timeout is how long Connect waits for the host. With zero it tries Main once.
	Timeout time.Duration
	// KeepLogin, for a single try, lets a later process of this run use the login. UseKeptLogin has Connect use
	// such a login by Main if there is one, and so is not for a connection that must show that logins work.
	KeepLogin, UseKeptLogin bool
}

// Routes returns the ways to the host. former is the same machine as it was last reached, and initial has the
// settings of a machine that has never been deployed to. Either may be nil.
func (t Target) Routes(former *Target, initial *Settings) Routes {
	routes := Routes{Main: t.Config(), Timeout: knownHostTimeout}
	if t.PinnedKey == "" {
		routes.Timeout = newHostTimeout
	}
	alternative := func(host string, ssh Settings) *remote.Config {
		other := t
		other.Host = host
		other.SSH = ssh
		config := other.Config()
		// No other route may trust a host key that the main one would refuse.
		config.HostKey = cmp.Or(routes.Main.HostKey, config.HostKey)
		return &config
	}
	if initial != nil {
		routes.Initial = alternative(t.Host, *initial)
	}
	if former != nil {
		config := alternative(formerHost(former.Host, t.Host), former.SSH)
		// While a key is rotated, a jump host may accept only the new one, and the host behind it only the old.
		if config.PrivateKeyFile != routes.Main.PrivateKeyFile {
			config.SpareKeyFile = routes.Main.PrivateKeyFile
		}
		if !reflect.DeepEqual(*config, routes.Main) {
			routes.Former = config
		}
	}
	return routes
}

// formerHost keeps the old user and port, but never leads to an address that the configuration has left.
func formerHost(before, after string) string {
	old, _ := remote.ParseAddress(before)
	current, _ := remote.ParseAddress(after)
	if strings.EqualFold(old.Name, current.Name) {
		return before
	}
	return after
}

// Pinned returns the routes for later connections to the machine that conn reached. They trust its key alone,
// unless Main lists others. If conn did not come by Main, its route stays as Former. Each makes a new login.
func (r Routes) Pinned(conn *remote.Conn, byMain bool) Routes {
	pinned := Routes{Main: r.Main, Timeout: r.Timeout}
	pinned.Main.HostKey = cmp.Or(r.Main.HostKey, conn.HostKey())
	pinned.Main.FirstBoot = false
	if !byMain {
		pinned.Former = new(conn.Config())
	}
	return pinned
}

// WithMainKey returns the same routes, each of which offers the private key of Main in place of its own.
func (r Routes) WithMainKey() Routes {
	rekeyed := func(route *remote.Config) *remote.Config {
		if route == nil {
			return nil
		}
		config := *route
		config.PrivateKeyFile = r.Main.PrivateKeyFile
		config.PrivateKey = r.Main.PrivateKey
		config.SpareKeyFile = ""
		return &config
	}
	r.Former = rekeyed(r.Former)
	r.Initial = rekeyed(r.Initial)
	return r
}

// Connect logs in by whichever route works first, and says whether that was Main. It starts each route when the
// one before has failed once or is slow. onRetry, if set, hears of each failed try.
func (r Routes) Connect(ctx context.Context, onRetry func(error, time.Duration)) (*remote.Conn, bool, error) {
	if r.UseKeptLogin {
		if conn := remote.TakeKept(ctx, r.Main); conn != nil {
			return conn, true, nil
		}
	}
	if r.Timeout == 0 {
		dial := remote.Dial
		if r.KeepLogin {
			dial = remote.DialAndKeep
		}
		conn, err := dial(ctx, r.Main)
		return conn, err == nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, r.Timeout)
	defer cancel()

	race := race{stop: cancel}
	var running sync.WaitGroup
	for _, route := range []*remote.Config{r.Former, &r.Main, r.Initial} {
		if route == nil {
			continue
		}
		delay, startNext := context.WithTimeout(ctx, nextRouteDelay)
		config := *route
		config.OnRetry = func(err error, pause time.Duration) {
			startNext()
			if onRetry != nil {
				onRetry(err, pause)
			}
		}
		running.Go(func() {
			conn, err := remote.Await(ctx, config)
			race.finish(conn, err, route == &r.Main)
			startNext()
		})
		<-delay.Done()
		if ctx.Err() != nil {
			break
		}
	}
	running.Wait()
	if race.winner == nil {
		return nil, false, race.err
	}
	return race.winner, race.wonByMain, nil
}

// A race collects the results of routes that are tried side by side.
type race struct {
	// stop ends the routes that are still trying.
	stop func()

	lock      sync.Mutex
	winner    *remote.Conn
	wonByMain bool
	// err is the most telling error so far, and errRank says how telling.
	err     error
	errRank int
}

func (r *race) finish(conn *remote.Conn, err error, main bool) {
	r.lock.Lock()
	defer r.lock.Unlock()
	switch {
	case err == nil && r.winner == nil:
		r.winner = conn
		r.wonByMain = main
		r.stop()
	case err == nil:
		conn.Close()
	default:
		rank := rankError(err, main)
		if rank > 0 {
			time.AfterFunc(gracePeriod, r.stop)
		}
		if r.err == nil || rank > r.errRank {
			r.err = err
			r.errRank = rank
		}
	}
}

// rankError puts the error of a host that answered above silence, and then that of the main route above the others.
func rankError(err error, main bool) int {
	rank := 0
	if remote.Refused(err) {
		rank += 2
	}
	if main {
		rank++
	}
	return rank
}
