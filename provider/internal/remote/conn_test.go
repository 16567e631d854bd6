package remote_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

// shortKeepalive gives a peer four seconds of silence.
var shortKeepalive = []string{"ServerAliveInterval=1", "ServerAliveCountMax=4"}

var drain = remote.Command{Script: "cat >/dev/null"}

func TestDeadPeerIsNoticedInMidCopy(t *testing.T) {
	t.Parallel()
	for _, way := range []string{"direct", "through a jump host"} {
		t.Run(way, func(t *testing.T) {
			t.Parallel()
			host, config := start(t, shortKeepalive...)
			relay := through(t, &config, testhost.Link{})
			if way != "direct" {
				config.Host, config.JumpHost = host.Endpoint(), "root@"+relay.Endpoint()
			}
			conn := dial(t, config)
			relay.After(100000, relay.Freeze)
			_, err := conn.Run(t.Context(), drain, rand.Reader)
			wantError[*remote.LostError](t, err, "has not answered for 4s")
			wantError[*remote.LostError](t, conn.Ping(t.Context()))
		})
	}
}

func TestQuietCommandIsLeftAlone(t *testing.T) {
	t.Parallel()
	_, config := start(t, shortKeepalive...)
	run(t, dial(t, config), "sleep 7")
}

func TestIdleConnectionAnswersTheServersProbes(t *testing.T) {
	t.Parallel()
	host, config := start(t, "ServerAliveInterval=3600")
	host.ConfigureSSHD("ClientAliveInterval 1\nClientAliveCountMax 3")
	relay := through(t, &config, testhost.Link{})
	conn := dial(t, config)
	for range 7 {
		before := relay.Received()
		testhost.Eventually(t, "the server probes", func() bool { return relay.Received() > before })
	}
	run(t, conn, "true")
}

func TestSaturatedLinkIsLeftAlone(t *testing.T) {
	t.Parallel()
	_, config := start(t, shortKeepalive...)
	through(t, &config, testhost.Link{BitsPerSecond: 2e6})
	// All of it fits in one window, so a keepalive waits eight seconds behind it.
	_, err := dial(t, config).Run(t.Context(), drain, bytes.NewReader(make([]byte, 2e6)))
	testenv.Must(t, err)
}

func TestCancellingUnblocksAFrozenCopy(t *testing.T) {
	t.Parallel()
	_, config := start(t, "ServerAliveInterval=3600")
	relay := through(t, &config, testhost.Link{})
	conn := dial(t, config)
	ctx, cancel := context.WithCancel(t.Context())
	p, err := conn.Start(ctx, drain)
	testenv.Must(t, err)
	relay.After(100000, func() {
		relay.Freeze()
		time.AfterFunc(200*time.Millisecond, cancel)
	})
	_, writing := io.Copy(p.Stdin, rand.Reader)
	_, reading := io.ReadAll(p.Stdout)
	for _, err := range []error{writing, reading, p.Wait(), conn.Ping(ctx)} {
		if !errors.Is(err, context.Canceled) {
			t.Errorf("error = %v, want a cancellation", err)
		}
	}
}

func TestCutOutputDoesNotLookComplete(t *testing.T) {
	t.Parallel()
	_, config := start(t)
	relay := through(t, &config, testhost.Link{})
	conn := dial(t, config)
	p, err := conn.Start(t.Context(), remote.Command{Script: "printf a; cat"})
	testenv.Must(t, err)
	defer p.Close()
	_, err = p.Stdout.Read(make([]byte, 1))
	testenv.Must(t, err)
	relay.Cut()
	_, err = io.ReadAll(p.Stdout)
	wantError[*remote.LostError](t, err, relay.Endpoint())
	if _, err := conn.Run(t.Context(), drain, nil); !remote.Disconnected(err) {
		t.Errorf("error = %v, want a lost connection", err)
	}
}

func TestRoundTripIsMeasured(t *testing.T) {
	t.Parallel()
	_, config := start(t)
	through(t, &config, testhost.Link{RoundTrip: 50 * time.Millisecond})
	if got := dial(t, config).RoundTrip(); got < 50*time.Millisecond {
		t.Errorf("round trip = %s, less than the link's", got)
	}
}

// BenchmarkFirstCommand counts the round trips from dialling to the end of a command, beside those of ssh.
func BenchmarkFirstCommand(b *testing.B) {
	const roundTrip = 200 * time.Millisecond
	host, config := start(b)
	relay := through(b, &config, testhost.Link{RoundTrip: roundTrip})
	var first, second, peer time.Duration
	timed := func(total *time.Duration, step func()) {
		start := time.Now()
		step()
		*total += time.Since(start)
	}
	for b.Loop() {
		var conn *remote.Conn
		timed(&first, func() {
			conn = dial(b, config)
			run(b, conn, "true")
		})
		timed(&second, func() { run(b, conn, "true") })
		timed(&peer, func() {
			options := "-F /dev/null -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -i"
			args := append(strings.Fields(options), host.Key.File, "ssh://root@"+relay.Endpoint(), "true")
			testenv.Output(b, exec.Command("ssh", args...))
		})
	}
	for unit, total := range map[string]time.Duration{"trips/first": first, "trips/second": second, "trips/ssh": peer} {
		b.ReportMetric(float64(total)/float64(roundTrip)/float64(b.N), unit)
	}
}
