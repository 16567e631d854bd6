package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"time"
)

const (
	firstContactPatience = time.Minute
	knownHostPatience    = 10 * time.Second
	settlingPatience     = 20 * time.Second
)

// Await dials until it has logged in or ctx ends, and then returns the last
// real failure. It gives up sooner on what waiting is unlikely to mend: at once
// on bad settings and wrong host keys, and after Config.LoginPatience on refused
// logins and names that do not exist.
func Await(ctx context.Context, config Config) (*Conn, error) {
	hops, err := route(ctx, config)
	if err != nil {
		return nil, configError(ctx, config, err)
	}
	return Retry(ctx, config, func(ctx context.Context) (*Conn, error) { return dialRoute(ctx, config, hops) })
}

// Retry is Await with the caller's own try, such as one that dials several accounts or ports.
func Retry(ctx context.Context, config Config, try func(context.Context) (*Conn, error)) (*Conn, error) {
	var (
		last    error
		pace    pacer
		refused time.Time
	)
	for {
		conn, err := try(ctx)
		if err == nil {
			return conn, nil
		}
		if ctx.Err() != nil {
			return nil, gaveUp(ctx, cmp.Or(last, err))
		}
		last = err
		if patience, limited := config.patienceWith(err); limited {
			refused = cmp.Or(refused, time.Now())
			if time.Since(refused) >= patience {
				return nil, err
			}
		}
		pause := pace.after(err)
		if config.OnRetry != nil {
			config.OnRetry(err, pause)
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, gaveUp(ctx, last)
		}
	}
}

func gaveUp(ctx context.Context, last error) error {
	if errors.Is(last, ctx.Err()) {
		return last
	}
	return fmt.Errorf("%w (stopped waiting: %w)", last, ctx.Err())
}

// patienceWith says for how long a failure is worth retrying, if not until the deadline.
func (c Config) patienceWith(err error) (patience time.Duration, limited bool) {
	patience = knownHostPatience
	if c.HostKey == "" || c.FirstBoot {
		patience = firstContactPatience
	}
	patience = cmp.Or(c.LoginPatience, patience)

	if refusal, ok := errors.AsType[*LoginError](err); ok && len(refusal.Offered) > 0 {
		return patience, true
	}
	if refusal, ok := errors.AsType[*HostKeyError](err); ok && c.FirstBoot && !refusal.Jump {
		return min(patience, settlingPatience), true
	}
	// A host that is going down or coming up shuts users out with nologin, and kills their commands.
	if is[*ShellError](err) || is[*ExitError](err) {
		return min(patience, settlingPatience), true
	}
	if lookup, ok := errors.AsType[*net.DNSError](err); ok && lookup.IsNotFound {
		return patience, true
	}
	return 0, !Disconnected(err)
}

// A pacer spaces tries so that they stay clear of sshd's PerSourcePenalties. A
// refused login costs 5 s there and any other early close 1 s; the debt runs
// down in real time, and at 15 s the source is shut out.
type pacer struct{ refusal, other time.Duration }

func (p *pacer) after(err error) time.Duration {
	if is[*LoginError](err) {
		p.refusal = min(max(2*p.refusal, time.Second), 6*time.Second)
		return p.refusal
	}
	p.other = min(max(p.other*3/2, 200*time.Millisecond), 2*time.Second)
	return p.other
}
