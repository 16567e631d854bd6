package remote_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

// keeperOf, with the tests' process ID, makes this program their keeper.
const keeperOf = "keeper-of"

var distantLink = testhost.Link{RoundTrip: 25 * time.Millisecond}

func serveKeeperOf(parent string) error {
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		defer cancel()
		for strconv.Itoa(os.Getppid()) == parent {
			time.Sleep(50 * time.Millisecond)
		}
	}()
	return remote.ServeKeeper(ctx)
}

// keep leaves a login with the keeper.
func keep(t *testing.T, config remote.Config) {
	t.Helper()
	conn, err := remote.DialAndKeep(t.Context(), config)
	testenv.Must(t, err)
	run(t, conn, "true")
	conn.Close()
}

// take waits for the keeper to notice that the login is no longer in use.
func take(t *testing.T, config remote.Config) (conn *remote.Conn) {
	t.Helper()
	testhost.Eventually(t, "the keeper offers the login", func() bool {
		conn = remote.TakeKept(t.Context(), config)
		return conn != nil
	})
	t.Cleanup(func() { conn.Close() })
	return conn
}

func TestKeptLoginWorksLikeANewOne(t *testing.T) {
	t.Parallel()
	host, config := start(t)
	host.ConfigureSSHD("MaxSessions 2")
	relay := through(t, &config, distantLink)
	keep(t, config)

	other := config
	other.HostKey = testhost.NewKey(t).Public
	if remote.TakeKept(t.Context(), other) != nil {
		t.Error("a login was taken for settings that trust another host key")
	}
	conn := take(t, config)
	if remote.TakeKept(t.Context(), config) != nil {
		t.Error("a login was taken twice")
	}
	if !remote.HostKeyListed(host.HostKey, conn.HostKey()) || !remote.HostKeyListed(host.Key.Public, conn.LoginKey()) {
		t.Errorf("the host's key is %q, and ours %q", conn.HostKey(), conn.LoginKey())
	}
	testenv.Must(t, conn.Ping(t.Context()))

	// This is more than the windows of both channels hold.
	input := make([]byte, 5<<20)
	rand.Read(input)
	output, err := conn.Run(t.Context(), remote.Command{Script: "cat; echo sorry >&2; exit 3"}, bytes.NewReader(input))
	wantError[*remote.ExitError](t, err, "exit status 3: sorry")
	if !bytes.Equal(output, input) {
		t.Errorf("%d bytes came back, which are not the %d that were sent", len(output), len(input))
	}
	if relay.Connections() != 1 || !conn.Distant() {
		t.Errorf("%d connections, with a round trip of %s", relay.Connections(), conn.RoundTrip())
	}

	var waiting *remote.Process
	for range 2 {
		waiting, err = conn.Start(t.Context(), remote.Command{Script: "printf half; cat"})
		testenv.Must(t, err)
		defer waiting.Close()
	}
	if _, err := conn.Start(t.Context(), remote.Command{Script: "true"}); !errors.Is(err, remote.ErrNoSession) {
		t.Errorf("a session beyond the host's limit gave %v", err)
	}
	_, err = io.ReadFull(waiting.Stdout, make([]byte, len("half")))
	testenv.Must(t, err)
	relay.Cut()
	_, err = io.ReadAll(waiting.Stdout)
	wantError[*remote.LostError](t, err, relay.Endpoint())
}

func TestKeeperFailsInTheWordsOfDial(t *testing.T) {
	t.Parallel()
	_, config := start(t)
	relay := through(t, &config, testhost.Link{})
	otherHost, otherKey, noKey := config, config, config
	otherHost.HostKey = testhost.NewKey(t).Public
	otherKey.PrivateKeyFile = testhost.NewKey(t).File
	noKey.PrivateKeyFile = "/nonexistent"
	for _, config := range []remote.Config{otherHost, otherKey, noKey} {
		before := relay.Connections()
		direct := dialError(t, config)
		connections := relay.Connections() - before
		_, kept := remote.DialAndKeep(t.Context(), config)
		wantSummary, wantDetail, _ := remote.Explain(direct)
		if summary, detail, ok := remote.Explain(kept); !ok || summary != wantSummary || detail != wantDetail {
			t.Errorf("got %s: %s\nwant %s: %s", summary, detail, wantSummary, wantDetail)
		}
		// sshd penalises each refused login, so a failure must not be tried again.
		if got := relay.Connections() - before - connections; got != connections {
			t.Errorf("%s took %d connections, and %d without the keeper", wantSummary, got, connections)
		}
		if config.HostKey != "" {
			wantError[*remote.HostKeyError](t, kept)
		}
	}
}

func TestKeptLoginTellsASaturatedLinkFromADeadOne(t *testing.T) {
	t.Parallel()
	_, config := start(t, shortKeepalive...)
	relay := through(t, &config, testhost.Link{BitsPerSecond: 2e6})
	conn, err := remote.DialAndKeep(t.Context(), config)
	testenv.Must(t, err)
	defer conn.Close()
	// The keeper takes all of this at once, and then has nothing to tell us for eight seconds.
	_, err = conn.Run(t.Context(), drain, bytes.NewReader(make([]byte, 2e6)))
	testenv.Must(t, err)

	relay.After(100000, relay.Freeze)
	_, err = conn.Run(t.Context(), drain, rand.Reader)
	wantError[*remote.LostError](t, err, "has not answered for 4s")
}
