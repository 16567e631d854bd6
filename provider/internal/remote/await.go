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
	// firstLoginTimeout gives cloud-init time to install the user's keys on a new host.
	firstLoginTimeout = time.Minute
	// laterLoginTimeout applies to a host that has let us in before.
	laterLoginTimeout = 10 * time.Second
	// bootingTimeout bounds the retries of failures that only a starting or stopping host recovers from.
	bootingTimeout = 20 * time.Second
)

// Await dials until it has logged in or ctx ends, and then returns the last
// real failure. It gives up sooner on what waiting is unlikely to cure: at once
// on bad settings, wrong host keys and what this client lacks, and after Config.LoginTimeout on refused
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
		last         error
		pauses       backoff
		firstRefusal time.Time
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
		if limit, limited := config.retryLimit(err); limited {
			firstRefusal = cmp.Or(firstRefusal, time.Now())
			if time.Since(firstRefusal) >= limit {
				return nil, err
			}
		}
		pause := pauses.after(err)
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

// retryLimit says for how long a failure is worth retrying, if not until the deadline.
func (c Config) retryLimit(err error) (limit time.Duration, limited bool) {
	limit = laterLoginTimeout
	if c.HostKey == "" || c.FirstBoot {
		limit = firstLoginTimeout
	}
	limit = cmp.Or(c.LoginTimeout, limit)

	if refusal, ok := errors.AsType[*LoginError](err); ok && !refusal.Permanent {
		return limit, true
	}
	if failure, ok := errors.AsType[*proxyError](err); ok && failure.loginRefused() {
		return limit, true
	}
	if refusal, ok := errors.AsType[*HostKeyError](err); ok && c.FirstBoot && !refusal.Jump && !refusal.Revoked {
		return min(limit, bootingTimeout), true
	}
	// A host that is going down or coming up shuts users out with nologin, and kills their commands.
	if errors.As(err, new(*ShellError)) || errors.As(err, new(*ExitError)) {
		return min(limit, bootingTimeout), true
	}
	if lookup, ok := errors.AsType[*net.DNSError](err); ok && lookup.IsNotFound {
		return limit, true
	}
	return 0, !Disconnected(err)
}

// A backoff spaces tries so that they stay clear of sshd's PerSourcePenalties. A
// refused login costs 5 s there and any other early close 1 s; the penalty runs
// down in real time, and at 15 s the source is shut out.
type backoff struct{ refusal, other time.Duration }

func (b *backoff) after(err error) time.Duration {
	if errors.As(err, new(*LoginError)) {
		b.refusal = min(max(2*b.refusal, time.Second), 6*time.Second)
		return b.refusal
	}
	b.other = min(max(b.other*3/2, 200*time.Millisecond), 2*time.Second)
	return b.other
}
