package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

// refusalPause outlasts the penalty that sshd gives for a refused login.
const refusalPause = 8 * time.Second

// A way is an account and a port, and the phases that it may lead to. Behind a
// NAT another port is another machine, so no way counts for any other phase.
type way struct {
	user   string
	port   int
	phases []phase
	// guess is set where no setting of the user names the port.
	guess bool
}

// logins finds the host in whichever phase it is.
type logins struct {
	config remote.Config
	// ways starts with the login of the stock image.
	ways []way
	// last is the index of the way that worked last. Trying it first spares refused logins, which sshd penalises.
	last atomic.Int32
	// refusals counts refused logins since await last paused for them.
	refusals atomic.Int32
}

func newLogins(ctx context.Context, request Request) (*logins, error) {
	image, err := remote.Resolve(ctx, request.SSH)
	if err != nil {
		return nil, err
	}
	// The installer keeps the host keys but not the port. Resolve has vouched for the variable.
	installerPort, _ := remote.DefaultPort()

	l := &logins{config: request.SSH}
	l.add(way{image.User, image.Port, []phase{stock, installer, installed}, false})
	l.add(way{cmp.Or(request.InstalledUser, "root"), cmp.Or(request.InstalledPort, image.Port), []phase{installed}, false})
	l.add(way{"root", image.Port, []phase{installer, installed}, false})
	l.add(way{"root", installerPort, []phase{installer}, true})
	return l, nil
}

func (l *logins) add(w way) {
	if i := slices.IndexFunc(l.ways, func(old way) bool { return old.user == w.user && old.port == w.port }); i >= 0 {
		l.ways[i].phases = append(l.ways[i].phases, w.phases...)
	} else {
		l.ways = append(l.ways, w)
	}
}

// pin ties later connections to this machine. All its keys count, because the
// installer may not serve the type that the stock image showed.
func (l *logins) pin(h *host) {
	l.config.HostKey = strings.Join(append([]string{h.conn.HostKey()}, h.hostKeys...), "\n")
	l.config.FirstBoot = false
	l.config.LoginPatience = cmp.Or(l.config.LoginPatience, refusalTimeout)
}

func (l *logins) await(ctx context.Context, timeout time.Duration) (*host, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var found *host
	l.refusals.Store(0)
	_, err := remote.Retry(ctx, l.config, func(ctx context.Context) (conn *remote.Conn, err error) {
		// Retry's pauses allow for one refused login a try.
		select {
		case <-time.After(time.Duration(l.refusals.Swap(0)-1) * refusalPause):
		case <-ctx.Done():
		}
		if found, err = l.try(ctx); err != nil {
			return nil, err
		}
		return found.conn, nil
	})
	return found, err
}

// try goes through the ways once. Its error is that of the earliest way on which a server answered.
func (l *logins) try(ctx context.Context) (*host, error) {
	failures := make([]error, len(l.ways))
	closed := map[int]error{}
	first := int(l.last.Load())
	for n := range l.ways {
		i := (first + n) % len(l.ways)
		w := l.ways[i]
		if failures[i] = closed[w.port]; failures[i] != nil {
			continue
		}
		found, err := l.follow(ctx, w)
		if err == nil {
			l.last.Store(int32(i))
			return found, nil
		}
		failures[i] = err
		if _, refused := errors.AsType[*remote.LoginError](err); refused {
			l.refusals.Add(1)
		}
		// A port that is silent, or another machine's, is so for every account.
		if _, stranger := errors.AsType[*remote.HostKeyError](err); stranger || remote.Disconnected(err) && !errors.Is(err, errWrongPhase) {
			closed[w.port] = err
		}
	}
	for i, err := range failures {
		if !l.ways[i].guess && !remote.Disconnected(err) {
			return nil, err
		}
	}
	return nil, failures[0]
}

var errWrongPhase = errors.New("this login is not the one for that system")

func (l *logins) follow(ctx context.Context, w way) (*host, error) {
	config := l.config
	config.User, config.Port = w.user, w.port
	found, err := visit(ctx, config)
	if err != nil || slices.Contains(w.phases, found.phase) {
		return found, err
	}
	found.conn.Close()
	return nil, &remote.UnreachableError{Address: found.conn.Address(), Err: fmt.Errorf("it runs %s: %w", found.name, errWrongPhase)}
}
