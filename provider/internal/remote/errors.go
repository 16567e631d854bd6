package remote

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
)

// ErrNoSession means that sshd allows no further session on the connection (MaxSessions).
var ErrNoSession = errors.New("the host refused another SSH session")

// A ConfigError is a fault in the deployer's own settings or files. Retrying cannot cure it.
type ConfigError struct{ Err error }

func (e *ConfigError) Error() string { return e.Err.Error() }
func (e *ConfigError) Unwrap() error { return e.Err }

// An UnreachableError means that no SSH server answered, or none finished the handshake.
type UnreachableError struct {
	Address string
	// Jump is set when Address is a jump host's.
	Jump bool
	Err  error
	// Proxied is set when a ProxyCommand was to make the connection.
	Proxied bool
	// ConfigSkipped names an ssh_config that went unread because OpenSSH is not installed.
	ConfigSkipped string
}

func (e *UnreachableError) Error() string {
	return fmt.Sprintf("cannot reach %s over SSH: %v", describeHop(e.Address, e.Jump), e.Err)
}
func (e *UnreachableError) Unwrap() error { return e.Err }

// An IncompatibleError means that a server answered, but that no secure connection to it can be made:
// it does not speak SSH, or has no algorithm that both we and the user's settings accept.
type IncompatibleError struct {
	Address string
	Jump    bool
	Reason  string
	// Advice is the next step, in whole sentences.
	Advice string
}

func (e *IncompatibleError) Error() string { return describeHop(e.Address, e.Jump) + " " + e.Reason }

// A ForwardingError means that a jump host's own settings forbid the stream to the next host.
type ForwardingError struct{ JumpHost, Address string }

func (e *ForwardingError) Error() string {
	return fmt.Sprintf("forwarding through the jump host %s to %s is administratively prohibited",
		e.JumpHost, e.Address)
}

// A LoginError means that the server accepted none of our keys.
type LoginError struct {
	User, Address string
	Jump          bool
	// Offered describes the keys that we had, in the order of offering.
	Offered []string
	// Notes has what the server said, and why other keys could not be used.
	Notes []string
	// Permanent is set when the cause is not a key that the host may yet be given.
	Permanent bool
}

func (e *LoginError) Error() string {
	keys := ErrNoKey.Error()
	if len(e.Offered) > 0 {
		keys = "keys offered: " + strings.Join(e.Offered, ", ")
	}
	head := fmt.Sprintf("%s refused the login as %s", describeHop(e.Address, e.Jump), e.User)
	return withNotes(head+"; "+keys, e.Notes)
}

// A HostKeyError means that the server's key is not a trusted one. No login was tried.
type HostKeyError struct {
	Address string
	Jump    bool
	// Got is the key shown and Want the trusted ones, as lines of a .pub file.
	// Want is empty for an unknown host under StrictHostKeyChecking=yes.
	Got  string
	Want []string
	// KnownHosts is the file and line that Want came from; empty for a pinned key.
	KnownHosts string
	// Name is what known_hosts calls the host.
	Name    string
	Revoked bool
	// Notes says why a certificate did not count, and names the options that would have made ssh accept the key.
	Notes []string
}

func (e *HostKeyError) Error() string { return withNotes(e.verdict(), e.Notes) }

func (e *HostKeyError) verdict() string {
	host, got := describeHop(e.Address, e.Jump), Fingerprint(e.Got)
	switch {
	case e.Revoked:
		return fmt.Sprintf("the host key of %s (%s) is revoked by %s", host, got, cmp.Or(e.KnownHosts, "its pin"))
	case len(e.Want) == 0:
		return fmt.Sprintf("the host key of %s (%s) is not in known_hosts, and StrictHostKeyChecking is yes", host, got)
	}
	want := make([]string, len(e.Want))
	for i, key := range e.Want {
		want[i] = Fingerprint(key)
	}
	source := "the pinned key is"
	if e.KnownHosts != "" {
		source = e.KnownHosts + " has"
	}
	trusted := strings.Join(want, " or ")
	return fmt.Sprintf("the host key of %s has changed: it shows %s, but %s %s", host, got, source, trusted)
}

// A LostError means that a connection broke. What became of a command on it is unknown.
type LostError struct {
	Address string
	Err     error
}

func (e *LostError) Error() string {
	return fmt.Sprintf("lost the SSH connection to %s: %v", e.Address, e.Err)
}
func (e *LostError) Unwrap() error { return e.Err }

// A ShellError means that the login worked but the account did not run our
// script, as with a forced command, nologin or a start-up file that never ends.
type ShellError struct {
	User, Address string
	Output        string
}

func (e *ShellError) Error() string {
	return withDetail(fmt.Sprintf("the account %s on %s did not run our command", e.User, e.Address), e.Output)
}

// A SudoError means that a script needed root and sudo did not grant it.
type SudoError struct {
	User, Address string
	Output        string
	// Notes names the options that would have helped sudo under ssh.
	Notes []string
}

func (e *SudoError) Error() string {
	head := fmt.Sprintf("%s on %s cannot become root with sudo", e.User, e.Address)
	return withNotes(withDetail(head, e.Output), e.Notes)
}

// An ExitError means that a script ran and failed.
type ExitError struct {
	// Code is the exit status, or 128 plus the number of the signal that ended the script.
	Code int
	// Stderr is the end of the script's standard error.
	Stderr string
}

func (e *ExitError) Error() string {
	return withDetail(fmt.Sprintf("exit status %d", e.Code), e.Stderr)
}

// Disconnected reports whether err is a broken link or a host that does not
// answer: the failures that a later connection may not meet.
func Disconnected(err error) bool {
	return errors.As(err, new(*LostError)) || errors.As(err, new(*UnreachableError))
}

// Refused reports whether a server answered, but the login to it or through it failed.
func Refused(err error) bool {
	return errors.As(err, new(*LoginError)) || errors.As(err, new(*HostKeyError)) ||
		errors.As(err, new(*IncompatibleError)) || errors.As(err, new(*ForwardingError))
}

func describeHop(address string, jump bool) string {
	if jump {
		return "the jump host " + address
	}
	return address
}

func withNotes(message string, notes []string) string {
	return strings.Join(append([]string{message}, notes...), "; ")
}

func withDetail(message, detail string) string {
	if detail = strings.TrimSpace(detail); detail != "" {
		return message + ": " + detail
	}
	return message
}
