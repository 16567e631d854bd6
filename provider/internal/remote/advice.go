package remote

import (
	"errors"
	"fmt"
	"net"
	"strings"
	"syscall"
)

// The shell's exit statuses for a program that it cannot start.
const (
	commandNotExecutable = 126
	commandNotFound      = 127
)

// Explain words a failure of SSH for the user: what failed, then what to do. ok is false for any other error.
func Explain(err error) (summary, detail string, ok bool) {
	summary, advice := Advice(err)
	if summary == "" {
		return "", "", false
	}
	return summary, "SSH: " + strings.TrimRight(err.Error(), ". \n") + ".\n\n" + advice, true
}

// Advice is Explain without the error's own text. Its summary is empty for an error that is not one of SSH.
func Advice(err error) (summary, advice string) {
	if e, ok := errors.AsType[*keeperError](err); ok {
		return e.Summary, e.Advice
	}
	if e, ok := errors.AsType[*HostKeyError](err); ok {
		return hostKeyAdvice(e)
	}
	if e, ok := errors.AsType[*LoginError](err); ok {
		return "SSH login refused", loginAdvice(e)
	}
	if e, ok := errors.AsType[*IncompatibleError](err); ok {
		return "Incompatible SSH server", e.Advice
	}
	if errors.As(err, new(*ForwardingError)) {
		return "The jump host does not forward", "Allow the address in the jump host's sshd (AllowTcpForwarding, " +
			"PermitOpen, DisableForwarding) and in the options of your key in its authorized_keys."
	}
	if e, ok := errors.AsType[*UnreachableError](err); ok {
		summary, advice = unreachableAdvice(e)
		if e.ConfigSkipped != "" {
			advice += " " + e.ConfigSkipped + " was not read, because OpenSSH is not installed: " +
				"install it, or give the address and ssh.jump_host directly."
		}
		return summary, advice
	}
	if e, ok := errors.AsType[*SudoError](err); ok {
		return "Cannot become root on the host", "Log in as root, or let " + e.User + " use sudo without a password. " +
			"On NixOS, put the user in the group wheel and set security.sudo.wheelNeedsPassword = false."
	}
	exit, exited := errors.AsType[*ExitError](err)
	switch {
	case errors.As(err, new(*ShellError)):
		return "The SSH account cannot run commands", "Set ssh.user to an account that has a working shell and " +
			"no forced command, and whose start-up files wait for nothing."
	case errors.As(err, new(*LostError)):
		return "SSH connection lost", "Try again once the host is reachable. " +
			"On a link that stalls for long, raise ServerAliveInterval in ssh.options."
	case errors.As(err, new(*ConfigError)):
		return "Unusable SSH settings", "Correct the ssh argument of the resource or the provider, " +
			"or the file or option that is named above."
	case exited && exit.Code == commandNotFound:
		return "A program is missing on the host", "A host needs /bin/sh, coreutils, util-linux, nix-store and " +
			"nix-env. They are sought on the account's PATH, in /run/current-system/sw/bin, " +
			"/nix/var/nix/profiles/default/bin and ~/.nix-profile/bin. " +
			"A host without NixOS needs cloudless_nixos_install first."
	case errors.Is(err, ErrNoSession):
		return "SSH session refused", "Raise MaxSessions in the host's sshd settings; " +
			"OpenSSH's default of 10 is enough."
	}
	return "", ""
}

func loginAdvice(e *LoginError) string {
	const nameAKey = "Name a key with ssh.private_key_file or the provider's ssh.private_key, or load it with ssh-add."
	if e.Permanent {
		return "A deploy logs in several times, with a key and without a prompt. " + nameAKey
	}
	return "Check that " + e.User + " is the right user (stock Ubuntu images use ubuntu, NixOS uses root) " +
		"and that the host authorises one of your keys. " + nameAKey
}

// unreachableAdvice names the firewall only where a connection to the host was really tried.
func unreachableAdvice(e *UnreachableError) (summary, advice string) {
	summary = "Host does not answer over SSH"
	switch {
	case errors.As(e.Err, new(*net.DNSError)):
		return "Host name does not resolve", "Check the name, and its HostName in ssh_config if it is an alias."
	case e.Proxied:
		return summary, "The connection goes through a ProxyCommand. Check that the command works by itself and " +
			"that the machine is running. If the command is slow, raise ConnectTimeout in ssh.options."
	case errors.Is(e.Err, syscall.ENETUNREACH), errors.Is(e.Err, syscall.EADDRNOTAVAIL):
		return summary, "This machine has no route to that address. Check its network or VPN, " +
			"and for an IPv6 address that it has IPv6."
	}
	return summary, "Check the address and the port, that the machine is running, " +
		"and that its firewall admits SSH from here."
}

func hostKeyAdvice(e *HostKeyError) (summary, advice string) {
	argument := "host_key"
	if e.Jump {
		argument = "jump_host_key"
	}
	accept := fmt.Sprintf("compare the fingerprint with the one on its console, "+
		"then accept the key on purpose in the ssh argument:\n\n  %s = %q", argument, e.Got)
	switch {
	case e.Revoked:
		return "SSH host key revoked", "Nothing was sent to the host. Give it a new host key."
	case len(e.Want) == 0:
		return "SSH host key unknown", "Nothing was sent to the host. To trust it, " + accept
	}
	advice = "Nothing was sent to the host. Another machine may have taken the address, or someone may be " +
		"intercepting the connection. If you reinstalled the host or changed its key, " + accept
	switch {
	case strings.HasPrefix(e.KnownHosts, knownHostsCommand):
		advice += "\n\nOr correct what KnownHostsCommand prints."
	case e.KnownHosts != "":
		advice += fmt.Sprintf("\n\nOr remove the old entry with: ssh-keygen -R '%s'", e.Name)
	case !e.Jump:
		advice += "\n\nWithout ssh.host_key, changing instance_id from one value to another also says " +
			"that this is a new machine, whose key is then learnt."
	}
	return "SSH host key changed", advice
}
