package remote

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"golang.org/x/crypto/ssh"
)

// Terraform ends the provider after its plan and starts another for the apply, and an SSH connection cannot pass from
// one process to the next. So a third process, the keeper, makes the login of a refresh and holds it for the apply,
// much as ssh's ControlPersist would. That saves eight round trips. This file is the provider's side, and
// keeper_server.go the keeper's.
//
// The two speak SSH over a Unix socket in a folder that only the user can enter. One request asks for a connection,
// and from then on the keeper passes sessions and pings on to the host.

const (
	// distantRoundTrip is the round trip from which a login takes clearly longer than starting the keeper.
	distantRoundTrip = 20 * time.Millisecond
	// keeperTimeout bounds the handshake with the keeper, which may be starting.
	keeperTimeout = 5 * time.Second
	// replyTime is how long before our deadline the keeper gives up a login, so that its reason reaches us.
	replyTime = 100 * time.Millisecond

	// The files in the keeper's folder.
	keeperSocket  = "socket"
	keeperKeyFile = "key"

	// The global requests. Only lostRequest comes from the keeper, and its payload is the reason.
	dialRequest = "dial@cloudless"
	takeRequest = "take@cloudless"
	lostRequest = "lost@cloudless"
)

// A keeperRequest is the payload of dialRequest and takeRequest.
type keeperRequest struct {
	// Digest covers all the settings of the connection, those of ssh_config too.
	Digest [sha256.Size]byte
	// Config and Deadline are set only for dialRequest. Deadline may be zero.
	Config   Config
	Deadline time.Time
}

// A keeperReply describes the connection that the keeper now passes on, or says why the login failed.
type keeperReply struct {
	HostKey string
	// LoginKey is in SSH's wire format, and empty if the server asked for no key.
	LoginKey  []byte
	RoundTrip time.Duration
	Failure   *keeperError
}

// A keeperError is a failure of the keeper's login, as Explain has worded it there.
type keeperError struct {
	Text, Summary, Advice string
	// HostKey is set if that was the failure.
	HostKey *HostKeyError
}

func (e *keeperError) Error() string { return e.Text }

func (e *keeperError) Unwrap() error {
	if e.HostKey == nil {
		return nil
	}
	return e.HostKey
}

// keeper is nil in a program that has not called UseKeeper.
var keeper *keeperClient

// A keeperClient finds the keeper that the processes of one run share, or starts it.
type keeperClient struct {
	folder    string
	arguments []string
	started   sync.Once
}

// UseKeeper lets DialAndKeep and TakeKept share connections with the other processes that name the same owner, which
// is a process ID. With the arguments, this program must call ServeKeeper for as long as the owner lives.
func UseKeeper(owner int, arguments ...string) {
	// Containers that share a temporary folder may have the same process IDs.
	machine, _ := os.Hostname()
	workingDir, _ := os.Getwd()
	program, _ := os.Executable()
	digest := sha256.Sum256(fmt.Appendf(nil, "%d %q %q %q", owner, machine, workingDir, program))
	folder := filepath.Join(os.TempDir(), fmt.Sprintf("cloudless-keeper-%x", digest[:6]))
	keeper = &keeperClient{folder: folder, arguments: arguments}
}

// Distant reports whether the host is so far away that DialAndKeep is worth its cost.
func (c *Conn) Distant() bool { return c.RoundTrip() >= distantRoundTrip }

// DialAndKeep is Dial, but has the keeper make the login and hold it for a while after Close. Where no keeper can be
// had, it is just Dial. Of its errors only a *HostKeyError is sure to have its type; Explain knows them all.
func DialAndKeep(ctx context.Context, config Config) (*Conn, error) {
	if keeper == nil {
		return Dial(ctx, config)
	}
	// A keeper that could not be started does not answer below.
	keeper.started.Do(func() { _ = keeper.start(ctx) })
	conn, err := keeper.ask(ctx, dialRequest, config)
	switch {
	case err == nil || errors.As(err, new(*keeperError)) || errors.As(err, new(*ConfigError)):
		return conn, err
	case ctx.Err() != nil:
		return nil, &UnreachableError{Address: config.Host, Err: ctx.Err()}
	}
	return Dial(ctx, config)
}

// TakeKept returns the connection that DialAndKeep made with the very same settings, or nil if the keeper holds none
// that still answers. Close ends it for good. It says nothing about whether a new login would work.
func TakeKept(ctx context.Context, config Config) *Conn {
	if keeper == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, keeperTimeout)
	defer cancel()
	conn, _ := keeper.ask(ctx, takeRequest, config)
	return conn
}

// start starts the keeper, unless it runs. The socket is made here, so that nobody has to wait for it to appear.
func (k *keeperClient) start(ctx context.Context) error {
	if stream, _, err := k.open(ctx); err == nil {
		return stream.Close()
	}
	program, err := os.Executable()
	if err != nil {
		return err
	}
	// A keeper that was killed has left its folder.
	if err := os.RemoveAll(k.folder); err != nil {
		return err
	}
	if err := os.Mkdir(k.folder, 0o700); err != nil {
		return err
	}
	if err := k.startInFolder(program); err != nil {
		return errors.Join(err, os.RemoveAll(k.folder))
	}
	return nil
}

func (k *keeperClient) startInFolder(program string) error {
	seed := make([]byte, ed25519.SeedSize)
	rand.Read(seed)
	if err := os.WriteFile(filepath.Join(k.folder, keeperKeyFile), seed, 0o600); err != nil {
		return err
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: filepath.Join(k.folder, keeperSocket)})
	if err != nil {
		return err
	}
	listener.SetUnlinkOnClose(false)
	defer listener.Close()
	socket, err := listener.File()
	if err != nil {
		return err
	}
	defer socket.Close()

	// The keeper gets none of our standard streams, since Terraform waits for their ends.
	cmd := exec.Command(program, k.arguments...)
	cmd.ExtraFiles = []*os.File{socket}
	if err := cmd.Start(); err != nil {
		return err
	}
	go func() { _ = cmd.Wait() }()
	return nil
}

// open connects to the keeper's socket, and returns the key by which each end knows the other.
func (k *keeperClient) open(ctx context.Context) (net.Conn, ssh.Signer, error) {
	key, err := readKeeperKey(k.folder)
	if err != nil {
		return nil, nil, err
	}
	stream, err := new(net.Dialer).DialContext(ctx, "unix", filepath.Join(k.folder, keeperSocket))
	return stream, key, err
}

// readKeeperKey refuses a folder that is not the user's alone. Its name can be foretold, so another user may have
// made it in order to pose as the keeper.
func readKeeperKey(folder string) (ssh.Signer, error) {
	info, err := os.Lstat(folder)
	if err != nil {
		return nil, err
	}
	stat, ok := info.Sys().(*syscall.Stat_t)
	ours := ok && int(stat.Uid) == os.Geteuid()
	if !ours || !info.IsDir() || info.Mode().Perm() != 0o700 {
		return nil, fmt.Errorf("%s is not a private folder", folder)
	}
	seed, err := os.ReadFile(filepath.Join(folder, keeperKeyFile))
	if err != nil {
		return nil, err
	}
	if len(seed) != ed25519.SeedSize {
		return nil, fmt.Errorf("the key in %s is damaged", folder)
	}
	return ssh.NewSignerFromKey(ed25519.NewKeyFromSeed(seed))
}

// ask returns a connection that leads through the keeper. kind is dialRequest or takeRequest.
func (k *keeperClient) ask(ctx context.Context, kind string, config Config) (*Conn, error) {
	stream, key, err := k.open(ctx)
	if err != nil {
		return nil, err
	}
	hops, err := route(ctx, config)
	if err != nil {
		stream.Close()
		return nil, configError(ctx, config, err)
	}
	conn := newConn(config, hops[len(hops)-1], stream)
	stopWatching := context.AfterFunc(ctx, func() { conn.Close() })
	defer stopWatching()
	err = conn.joinKeeper(key)
	if err == nil {
		err = conn.requestFromKeeper(kind, newKeeperRequest(ctx, kind, config, hops))
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	// The keeper's keepalives watch the host. Ours would take a saturated link for a dead one,
	// since only the keeper hears the host acknowledge data.
	return conn, nil
}

func newKeeperRequest(ctx context.Context, kind string, config Config, hops []hop) keeperRequest {
	// Nothing in a Config can fail to be encoded.
	settings, _ := json.Marshal(config)
	request := keeperRequest{Digest: sha256.Sum256(fmt.Appendf(settings, "%#v", hops))}
	if kind == dialRequest {
		request.Config = config
		if deadline, ok := ctx.Deadline(); ok {
			request.Deadline = deadline.Add(-replyTime)
		}
	}
	return request
}

// joinKeeper makes the handshake with the keeper. The connection gets no spare sessions, since the keeper has those.
func (c *Conn) joinKeeper(key ssh.Signer) error {
	tooSlow := time.AfterFunc(keeperTimeout, func() { c.Close() })
	defer tooSlow.Stop()
	client, channels, requests, err := ssh.NewClientConn(c.link, keeperSocket, &ssh.ClientConfig{
		Auth:            []ssh.AuthMethod{ssh.PublicKeys(key)},
		HostKeyCallback: ssh.FixedHostKey(key.PublicKey()),
	})
	if err != nil {
		return err
	}
	noRequests := make(chan *ssh.Request)
	close(noRequests)
	c.client = ssh.NewClient(client, channels, noRequests)
	c.throughKeeper = true
	go func() {
		for request := range requests {
			if request.Type == lostRequest {
				c.drop(errors.New(string(request.Payload)))
			}
		}
		c.wait()
	}()
	return nil
}

func (c *Conn) requestFromKeeper(kind string, request keeperRequest) error {
	payload, err := json.Marshal(request)
	if err != nil {
		return err
	}
	ok, payload, err := c.client.SendRequest(kind, true, payload)
	if err != nil {
		return err
	}
	if !ok {
		return errors.New("the keeper holds no such connection")
	}
	var reply keeperReply
	if err := json.Unmarshal(payload, &reply); err != nil {
		return err
	}
	if reply.Failure != nil {
		return reply.Failure
	}
	c.hostKey = reply.HostKey
	c.link.roundTrip = reply.RoundTrip
	if len(reply.LoginKey) > 0 {
		c.loginKey, err = ssh.ParsePublicKey(reply.LoginKey)
	}
	return err
}
