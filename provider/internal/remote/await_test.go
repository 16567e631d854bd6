package remote_test

import (
	"context"
	"errors"
	"io"
	"net"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

// listen serves each connection on a loopback port, and returns the address.
func listen(t *testing.T, serve func(net.Conn)) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			t.Cleanup(func() { conn.Close() })
			go serve(conn)
		}
	}()
	return listener.Addr().String()
}

func TestSilentServerEndsAtTheDeadline(t *testing.T) {
	t.Parallel()
	for _, greeting := range []string{"", "SSH-2.0-OpenSSH_9.9\r\n"} {
		config := remote.Config{ConfigFile: "none", Options: []string{"ConnectTimeout=1"}}
		config.Host = listen(t, func(conn net.Conn) { _, _ = io.WriteString(conn, greeting) })
		wantError[*remote.UnreachableError](t, dialError(t, config), config.Host, "no answer within 1s")
	}
}

func TestCancellingStopsAHandshake(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	config := remote.Config{
		Host:       listen(t, func(net.Conn) { cancel() }),
		ConfigFile: "none",
		Options:    []string{"ConnectTimeout=3600"},
	}
	if _, err := remote.Await(ctx, config); !errors.Is(err, context.Canceled) {
		t.Errorf("error = %v, want a cancellation", err)
	}
}

// OpenSSH cannot be made to ignore a session, so this server is the library's.
func TestServerThatOpensNoSessionEndsAtTheDeadline(t *testing.T) {
	t.Parallel()
	config := serveSSH(t, &ssh.ServerConfig{NoClientAuth: true})
	config.Options = []string{"ConnectTimeout=1"}
	conn, err := remote.Await(t.Context(), config)
	testenv.Must(t, err)
	_, err = conn.Run(t.Context(), remote.Command{Script: "true"}, nil)
	wantError[*remote.LostError](t, err, "opened no session")
}

func TestAwaitsAHostThatIsStillBooting(t *testing.T) {
	t.Parallel()
	host, config := start(t)
	host.Run(`sshd-service stop; cd /etc/ssh; mv /root/.ssh/authorized_keys late_keys
		ssh-keygen -q -N "" -t ed25519 -f late_host_key`)
	config.HostKey, config.FirstBoot = host.Read("/etc/ssh/late_host_key.pub"), true
	tries := 0
	config.OnRetry = func(err error, _ time.Duration) {
		switch tries++; tries {
		case 1:
			wantError[*remote.UnreachableError](t, err, "refused")
			host.Run("sshd-service start")
		case 2:
			wantError[*remote.HostKeyError](t, err)
			host.Run(`cd /etc/ssh; mv late_host_key ssh_host_ed25519_key; rm ssh_host*.pub; sshd-service restart`)
		case 3:
			wantError[*remote.LoginError](t, err)
			host.Run("mv /etc/ssh/late_keys /root/.ssh/authorized_keys")
		}
	}
	conn, err := remote.Await(t.Context(), config)
	testenv.Must(t, err)
	conn.Close()
	if tries != 3 {
		t.Errorf("%d tries failed, want 3", tries)
	}
}

func TestAwaitLeavesAStalledConnectionForTheNext(t *testing.T) {
	t.Parallel()
	_, config := start(t, "ConnectTimeout=2")
	relay := through(t, &config, testhost.Link{})
	relay.Stall(1)
	conn, err := remote.Await(t.Context(), config)
	testenv.Must(t, err)
	conn.Close()
	if relay.Connections() < 2 {
		t.Error("the first connection did not stall")
	}
}

func TestRefusedLoginIsGivenUpWithoutADeadline(t *testing.T) {
	t.Parallel()
	host, config := start(t)
	host.Run("echo 'Staff only' >/etc/banner")
	host.ConfigureSSHD("Banner /etc/banner")
	config.User, config.LoginTimeout = "stranger", 500*time.Millisecond
	_, err := remote.Await(t.Context(), config)
	wantError[*remote.LoginError](t, err, "as stranger", host.Key.File, "Staff only")
}

func TestPasswordOnlyServerIsNamed(t *testing.T) {
	t.Parallel()
	host, config := start(t)
	host.ConfigureSSHD("PubkeyAuthentication no\nPasswordAuthentication yes")
	wantError[*remote.LoginError](t, dialError(t, config), "asks for password")
}

func TestAwaitKeepsTheLastCause(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	address := testhost.FreeAddress()
	_, err := remote.Await(ctx, remote.Config{
		Host:       address,
		Port:       testhost.FreePort(t, address),
		ConfigFile: "none",
		OnRetry:    func(error, time.Duration) { cancel() },
	})
	wantError[*remote.UnreachableError](t, err, "connection refused", "context canceled")
}
