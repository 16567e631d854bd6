package guest

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// firstProcessName is the argv[0] under which a program that links this package becomes a guest.
const firstProcessName = "cloudless-guest"

const namespaces = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC

// firstProcess prepares a copy of this program in new namespaces. Go cannot run
// code between clone and exec, so the copy makes the mounts.
func firstProcess(l layout) (*exec.Cmd, error) {
	encoded, err := json.Marshal(l)
	if err != nil {
		return nil, err
	}
	many := mapsManyIDs()
	count := 1
	if many {
		count = idCount
	}
	return &exec.Cmd{
		Path: "/proc/self/exe",
		Args: []string{firstProcessName, string(encoded)},
		SysProcAttr: &syscall.SysProcAttr{
			Cloneflags:                 namespaces,
			UidMappings:                []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: count}},
			GidMappings:                []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: count}},
			GidMappingsEnableSetgroups: many,
			// Ctrl-C at the terminal is for the user's command, which still needs its guests to stop gracefully.
			Setsid: true,
		},
	}, nil
}

// Initialisers run on the main thread, which matters here: capabilities and
// seccomp filters belong to a thread, and must be set on the one that calls exec.
func init() {
	if len(os.Args) > 1 && os.Args[0] == consoleName {
		fmt.Fprintln(os.Stderr, becomeConsole(os.Args[1:]))
		os.Exit(1)
	}
	if len(os.Args) != 2 || os.Args[0] != firstProcessName || os.Getpid() != 1 {
		return
	}
	if err := becomeGuest(os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// becomeConsole runs a program under the guest's filter, which an sshd that the console starts needs too.
func becomeConsole(args []string) error {
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	if err := ignoreSetgroups(); err != nil {
		return err
	}
	return unix.Exec(args[0], args, os.Environ())
}

func becomeGuest(encoded string) error {
	var l layout
	if err := json.Unmarshal([]byte(encoded), &l); err != nil {
		return err
	}
	if err := enterRoot(l); err != nil || l.Probe {
		return err
	}
	if err := unix.Sethostname([]byte(l.Hostname)); err != nil {
		return fmt.Errorf("setting the host name: %w", err)
	}
	if !mapsManyIDs() {
		if err := ignoreSetgroups(); err != nil {
			return fmt.Errorf("filtering setgroups: %w", err)
		}
	}
	if l.PrivateNetwork {
		if err := suspendSocketCalls(); err != nil {
			return fmt.Errorf("joining the private network: %w", err)
		}
	}
	// Without this capability nothing in the guest can make a shared folder writable again.
	if err := unix.Prctl(unix.PR_CAPBSET_DROP, unix.CAP_SYS_ADMIN, 0, 0, 0); err != nil {
		return fmt.Errorf("dropping CAP_SYS_ADMIN: %w", err)
	}
	unix.Umask(0o022)
	return unix.Exec("/sandbox/boot", []string{"boot"}, os.Environ())
}

// ignoreSetgroups makes setgroups succeed without effect. The kernel refuses it
// in an ordinary user's namespace, and sshd ends every login when it fails.
func ignoreSetgroups() error {
	_, err := installFilter(0, []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}, // the system call's number
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_SETGROUPS, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO}, // with errno 0
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	})
	return err
}

// installFilter adds a seccomp filter to this thread, and returns its listener if the flags ask for one.
func installFilter(flags uintptr, filter []unix.SockFilter) (listener int, err error) {
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	result, _, errno := unix.Syscall(
		unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return 0, errno
	}
	return int(result), nil
}
