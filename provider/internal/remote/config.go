// Package remote logs in to hosts over SSH and runs scripts on them.
//
// The SSH client is golang.org/x/crypto/ssh, but the settings come from the
// user's OpenSSH, so that a host is reached in the way that `ssh` reaches it.
// A connection is made in these steps:
//
//  1. route asks `ssh -G` for the settings of the host and of each jump host.
//  2. Dial connects to each of those hops in turn, checks its host key and
//     offers the user's keys. Hosts behind one jump host share the connection
//     to it. Await repeats the try while waiting may help.
//  3. Conn.Run and Conn.Start run a Command. launch.sh wraps it, so that it
//     behaves the same under any login shell and can become root with sudo.
//
// options.go says what becomes of each option of ssh_config. A Forward lets a
// child program that calls ssh use such a connection, and keeper.go lets a later
// process use one. Every failure has a type in errors.go, and Explain words it
// for the user.
package remote

import (
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"
)

// PortVariable names the environment variable that is the last default for the port before 22.
const PortVariable = "CLOUDLESS_SSH_PORT"

// Config says how to reach a host. Files that it names are read anew for each connection.
type Config struct {
	// Host is [user@]name[:port], an address or an ssh_config alias, as the user typed it.
	Host string
	// User and Port win over those in Host and ssh_config. Zero means unset.
	User string
	Port int

	// PrivateKeyFile and then PrivateKey are offered before any other key.
	PrivateKeyFile string
	PrivateKey     []byte
	// SpareKeyFile is offered next. Unlike with those two, it is no error if it cannot be used.
	SpareKeyFile string

	// JumpHost is as for ssh -J. JumpHostKey lists the keys that its hosts may show.
	JumpHost    string
	JumpHostKey string
	// Options are "Name=value", as for ssh -o. The first of a name wins.
	Options []string
	// ConfigFile is read in place of the usual ssh_config files, as for ssh -F.
	ConfigFile string

	// HostKey lists the keys that the host may show. It is empty at first contact.
	HostKey string
	// UseKnownHosts makes a first contact consult known_hosts.
	UseKnownHosts bool
	// FirstBoot says that cloud-init may not have installed the host's keys yet,
	// so Await retries a wrong HostKey for a short while.
	FirstBoot bool

	// LoginTimeout is how long Await goes on while logins are refused. The
	// default is a minute at first contact and ten seconds with a known host.
	LoginTimeout time.Duration
	// OnRetry, if set, is called after each failed try of Await.
	OnRetry func(err error, pause time.Duration) `json:"-"`

	// lastLoginKey logged in to this host before. It is offered first, since each refused key costs a round trip.
	lastLoginKey ssh.PublicKey
}

// String keeps the private key out of anything that prints a Config.
func (c Config) String() string { return c.Host }

// GoString does for %#v what String does for %v.
func (c Config) GoString() string { return fmt.Sprintf("remote.Config{Host: %q}", c.Host) }

// DefaultPort returns the port for a host of which no setting names one.
func DefaultPort() (int, error) {
	text := strings.TrimSpace(os.Getenv(PortVariable))
	if text == "" {
		return 22, nil
	}
	port, err := parsePort(text)
	if err != nil {
		return 0, fmt.Errorf("%s: %w", PortVariable, err)
	}
	return port, nil
}
