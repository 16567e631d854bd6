package remote

import (
	"errors"
	"fmt"
	"net"
	"strings"
	"syscall"
	"testing"
)

func TestSSHErrorsSayWhatToDo(t *testing.T) {
	for want, err := range map[string]error{
		`  host_key = "new"`:         &HostKeyError{Got: "new", Want: []string{"old"}},
		`jump_host_key = "new"`:      &HostKeyError{Got: "new", Jump: true},
		"ssh-keygen -R '[web]:2222'": &HostKeyError{Want: []string{"old"}, KnownHosts: "file:1", Name: "[web]:2222"},
		"ssh.private_key_file":       &LoginError{User: "root"},
		"config was not read":        &UnreachableError{Err: errors.New("refused"), ConfigSkipped: "config"},
		"HostName":                   &UnreachableError{Err: &net.DNSError{IsNotFound: true}},
		"ProxyCommand":               &UnreachableError{Err: errors.New("ended"), Proxied: true},
		"no route":                   &UnreachableError{Err: syscall.ENETUNREACH},
		"wheelNeedsPassword":         &SudoError{User: "me"},
		"forced command":             &ShellError{},
		"/run/current-system/sw/bin": &ExitError{Code: 127, Stderr: "nix-store: not found"},
		"MaxSessions":                ErrNoSession,
	} {
		if _, detail, _ := Explain(fmt.Errorf("copying: %w", err)); !strings.Contains(detail, want) {
			t.Errorf("%T is worded %q, want %q in it", err, detail, want)
		}
	}
	if _, _, ok := Explain(&ExitError{Code: 1}); ok {
		t.Error("a script's own failure is taken for one of SSH")
	}
}
