package remote_test

import (
	"sync"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

// behindJumpHost returns a host's settings, and the relay in front of its jump host.
func behindJumpHost(t *testing.T, options ...string) (remote.Config, *testhost.Relay) {
	target, config := start(t, options...)
	jump := testhost.Start(t, testhost.Options{Key: target.Key})
	relay := testhost.NewRelay(t, jump.Endpoint(), testhost.Link{})
	config.JumpHost = "root@" + relay.Endpoint()
	return config, relay
}

// Thirty logins at once are more than the default MaxStartups allows, at the jump host and at the target.
func TestHostsBehindOneJumpHostShareItsConnection(t *testing.T) {
	t.Parallel()
	config, relay := behindJumpHost(t)
	staying := make(chan *remote.Conn, 1)
	var logins sync.WaitGroup
	for range 30 {
		logins.Go(func() {
			conn, err := remote.Dial(t.Context(), config)
			if err != nil {
				t.Error(err)
				return
			}
			select {
			case staying <- conn:
			default:
				conn.Close()
			}
		})
	}
	logins.Wait()
	if t.Failed() {
		return
	}
	last := <-staying
	defer last.Close()
	run(t, last, "true")
	if got := relay.Connections(); got != 1 {
		t.Errorf("the jump host saw %d connections, want 1", got)
	}

	// A login that one resource's key has earned is not lent to a resource with another.
	config.PrivateKeyFile = testhost.NewKey(t).File
	wantError[*remote.LoginError](t, dialError(t, config), "jump host")
}

func TestLostJumpHostIsDialledAgain(t *testing.T) {
	t.Parallel()
	config, relay := behindJumpHost(t, "ConnectTimeout=3")
	await := func() {
		conn, err := remote.Await(t.Context(), config)
		testenv.Must(t, err)
		t.Cleanup(func() { conn.Close() })
		run(t, conn, "true")
	}
	await()
	relay.Cut()
	await()
	relay.Freeze()
	await()
}

// A deploy confirms with a new login, which proves nothing if it goes through an old one to the same machine.
func TestHostThatIsItsOwnJumpHostGetsANewLogin(t *testing.T) {
	t.Parallel()
	host, config := start(t)
	relay := testhost.NewRelay(t, host.Endpoint(), testhost.Link{})
	config.JumpHost = "root@" + relay.Endpoint()
	conn := dial(t, config)
	relay.Refuse(true)
	wantError[*remote.UnreachableError](t, dialError(t, conn.Config()), "jump host")
	run(t, conn, "true")
}

func TestProbeTakesTheRouteWithoutLoggingInToTheHost(t *testing.T) {
	t.Parallel()
	config, relay := behindJumpHost(t)
	config.User = "stranger"
	testenv.Must(t, remote.Probe(t.Context(), config))
	if relay.Connections() == 0 {
		t.Error("the jump host was bypassed")
	}
	address, err := remote.ParseAddress(config.Host)
	testenv.Must(t, err)
	config.Port = testhost.FreePort(t, address.Name)
	wantError[*remote.UnreachableError](t, remote.Probe(t.Context(), config), "through the jump host")
}
