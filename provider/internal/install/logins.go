package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

// refusalPause outlasts the penalty that sshd gives for a refused login.
const refusalPause = 8 * time.Second

var errWrongPhase = errors.New("this login is not the one for that system")

// A login is an account and a port, and the phases that it may lead to. Behind a
// NAT another port is another machine, so no login counts for any other phase.
type login struct {
	user   string
	port   int
	phases []phase
	// guessed is set where no setting of the user names the port.
	guessed bool
}

// logins finds the host in whichever phase it is.
type logins struct {
	config remote.Config
	// all starts with the login of the stock image.
	all []login
	// usual is the index of the login that each phase is expected to take.
	usual map[phase]int
	// first is the index of the login to try first. A good guess spares refused logins, which sshd penalises.
	first int
	// refusals counts refused logins since await last paused for them.
	refusals int
}

func newLogins(ctx context.Context, request Request) (*logins, error) {
	image, err := remote.Resolve(ctx, request.SSH)
	if err != nil {
		return nil, err
	}
	// The installer keeps the host keys but not the port. Resolve has already refused a bad default.
	installerPort, _ := remote.DefaultPort()

	l := &logins{config: request.SSH, usual: map[phase]int{}}
	l.add(login{user: image.User, port: image.Port, phases: []phase{stock, installer, installed}})
	l.usual[installed] = l.add(login{
		user:   cmp.Or(request.InstalledUser, "root"),
		port:   cmp.Or(request.InstalledPort, image.Port),
		phases: []phase{installed},
	})
	l.usual[installer] = l.add(login{user: "root", port: image.Port, phases: []phase{installer, installed}})
	l.add(login{user: "root", port: installerPort, phases: []phase{installer}, guessed: true})
	return l, nil
}

// add returns the index of the login, which it joins with an earlier one to the same account and port.
func (l *logins) add(added login) int {
	for i, old := range l.all {
		if old.user == added.user && old.port == added.port {
			l.all[i].phases = slices.Concat(old.phases, added.phases)
			return i
		}
	}
	l.all = append(l.all, added)
	return len(l.all) - 1
}

// pin ties later connections to this machine. All its keys count, because the
// installer may not serve the type that the stock image showed, and so do those that it is about to get.
func (l *logins) pin(h *host, newKeys []string) {
	l.config.HostKey = strings.Join(slices.Concat([]string{h.conn.HostKey()}, h.hostKeys, newKeys), "\n")
	l.config.FirstBoot = false
	l.config.LoginTimeout = cmp.Or(l.config.LoginTimeout, refusalTimeout)
}

// expect says which phase the host is about to enter.
func (l *logins) expect(next phase) { l.first = l.usual[next] }

// await tries the logins until one leads to the host.
func (l *logins) await(ctx context.Context, timeout time.Duration) (*host, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var found *host
	l.refusals = 0
	_, err := remote.Retry(ctx, l.config, func(ctx context.Context) (conn *remote.Conn, err error) {
		// Retry's own pauses allow for one refused login in each try.
		select {
		case <-time.After(time.Duration(l.refusals-1) * refusalPause):
		case <-ctx.Done():
		}
		l.refusals = 0
		if found, err = l.tryAll(ctx); err != nil {
			return nil, err
		}
		return found.conn, nil
	})
	return found, err
}

// tryAll goes through the logins once. Its error is that of the earliest one on which a server answered.
func (l *logins) tryAll(ctx context.Context) (*host, error) {
	failures := make([]error, len(l.all))
	// A port that is silent, or another machine's, is so for every account.
	uselessPorts := map[int]error{}
	for n := range l.all {
		i := (l.first + n) % len(l.all)
		port := l.all[i].port
		if failures[i] = uselessPorts[port]; failures[i] != nil {
			continue
		}
		found, err := l.try(ctx, l.all[i])
		if err == nil {
			l.first = i
			return found, nil
		}
		failures[i] = err
		if _, refused := errors.AsType[*remote.LoginError](err); refused {
			l.refusals++
		}
		_, otherMachine := errors.AsType[*remote.HostKeyError](err)
		silent := remote.Disconnected(err) && !errors.Is(err, errWrongPhase)
		if otherMachine || silent {
			uselessPorts[port] = err
		}
	}
	for i, err := range failures {
		if !l.all[i].guessed && !remote.Disconnected(err) {
			return nil, err
		}
	}
	return nil, failures[0]
}

func (l *logins) try(ctx context.Context, as login) (*host, error) {
	config := l.config
	config.User = as.user
	config.Port = as.port
	found, err := visit(ctx, config)
	if err != nil || slices.Contains(as.phases, found.phase) {
		return found, err
	}
	found.close()
	err = fmt.Errorf("it runs %s: %w", found.name, errWrongPhase)
	return nil, &remote.UnreachableError{Address: found.conn.Address(), Err: err}
}
