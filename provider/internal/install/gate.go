package install

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

// farewell is how long nixos-anywhere gets to end by itself once the installed system is up.
const farewell = 10 * time.Second

var errInstalled = errors.New("the host runs the installed system")

// A gate makes each connection that nixos-anywhere asks for. That program
// checks no host key, retries for ever and would format an installed system, so
// the gate checks the key, stops it when waiting is vain, and shuts behind the install.
type gate struct {
	logins *logins
	stop   context.CancelCauseFunc
	logf   func(format string, args ...any)

	mu sync.Mutex
	// boot is the ID of the latest boot that was let through.
	boot            string
	installed       bool
	silent, refused time.Time
}

func (g *gate) dial(ctx context.Context, user string) (*remote.Conn, error) {
	found, err := g.reach(ctx, user)

	g.mu.Lock()
	defer g.mu.Unlock()
	if err != nil {
		g.logf("waiting for SSH: %v", err)
		g.failed(err)
		return nil, err
	}
	g.silent, g.refused = time.Time{}, time.Time{}
	if found.phase == installed && found.boot != g.boot {
		found.conn.Close()
		g.installed = true
		time.AfterFunc(farewell, func() { g.stop(errInstalled) })
		return nil, errInstalled
	}
	g.boot = found.boot
	return found.conn, nil
}

// reach keeps to the image's login when asked for it: its failing is how nixos-anywhere learns of the kexec.
func (g *gate) reach(ctx context.Context, user string) (*host, error) {
	if user != "root" {
		return g.logins.follow(ctx, g.logins.ways[0])
	}
	return g.logins.try(ctx)
}

func (g *gate) failed(err error) {
	since, patience := &g.refused, g.logins.config.LoginPatience
	if _, stranger := errors.AsType[*remote.HostKeyError](err); stranger {
		patience = 0
	} else if remote.Disconnected(err) {
		since, patience = &g.silent, bootTimeout
	}
	*since = cmp.Or(*since, time.Now())
	if time.Since(*since) >= patience {
		g.stop(err)
	}
}

func (g *gate) sawInstalled() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.installed
}
