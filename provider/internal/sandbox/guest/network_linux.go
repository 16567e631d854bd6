package guest

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The guest's first process installs a seccomp filter that suspends each call of connect and bind, and sends the
// filter's listener to the sandbox. For a private address the sandbox makes the call itself, on a copy of the caller's
// socket. Any other call goes on as it was. seccomp_unotify(2) describes the mechanism.

// handoverFD is the first process's end of the socket that carries the listener.
const handoverFD = 3

// A suspendedCall is the kernel's struct seccomp_notif.
type suspendedCall struct {
	id     uint64
	thread uint32
	_      uint32
	number int32
	_      uint32
	_      uint64
	args   [6]uint64
}

// A callResult is the kernel's struct seccomp_notif_resp.
type callResult struct {
	id           uint64
	_            int64
	negatedErrno int32
	flags        uint32
}

// suspendSocketCalls runs in the first process, and holds for all that it starts.
func suspendSocketCalls() error {
	defer unix.Close(handoverFD)
	listener, err := installFilter(unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}, // the system call's number
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_CONNECT, Jt: 1},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_BIND, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_USER_NOTIF},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	})
	if err != nil {
		// A process can have one listener, and some container runtimes have taken it. The guest is of use anyway.
		fmt.Fprintln(os.Stderr, "boot: this guest cannot reach private addresses: seccomp:", err)
		return nil
	}
	return unix.Sendmsg(handoverFD, []byte{0}, unix.UnixRights(listener), nil, 0)
}

// redirectSocketCalls serves the calls of the guest that cmd is about to start, until that guest ends.
// The caller calls started once it has started cmd, or failed to.
func redirectSocketCalls(cmd *exec.Cmd, config Config) (started func(), err error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	guestEnd := os.NewFile(uintptr(ends[1]), "handover")
	cmd.ExtraFiles = []*os.File{guestEnd}
	go func() {
		listener, received := receiveDescriptor(ends[0])
		unix.Close(ends[0])
		if received {
			serveSocketCalls(os.NewFile(uintptr(listener), "seccomp"), config)
		}
	}()
	return func() { guestEnd.Close() }, nil
}

func receiveDescriptor(socket int) (descriptor int, received bool) {
	control := make([]byte, unix.CmsgSpace(4))
	_, length, _, _, err := unix.Recvmsg(socket, make([]byte, 1), control, unix.MSG_CMSG_CLOEXEC)
	if err != nil {
		return 0, false
	}
	messages, err := unix.ParseSocketControlMessage(control[:length])
	if err != nil || len(messages) == 0 {
		return 0, false
	}
	descriptors, err := unix.ParseUnixRights(&messages[0])
	if err != nil {
		return 0, false
	}
	return descriptors[0], true
}

func serveSocketCalls(listener *os.File, config Config) {
	var answering sync.WaitGroup
	defer listener.Close()
	defer answering.Wait()
	for {
		events := []unix.PollFd{{Fd: int32(listener.Fd()), Events: unix.POLLIN}}
		_, err := unix.Poll(events, -1)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		// The listener hangs up when the guest's last process has ended.
		if err != nil || events[0].Revents&unix.POLLHUP != 0 {
			return
		}
		// Either request fails if the caller was interrupted meanwhile, and then nobody waits for an answer.
		var call suspendedCall
		if ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&call)) == nil {
			answering.Go(func() {
				result := call.answer(config)
				_ = ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&result))
			})
		}
	}
}

func ioctl(file *os.File, request uintptr, argument unsafe.Pointer) error {
	for {
		switch _, _, errno := unix.Syscall(unix.SYS_IOCTL, file.Fd(), request, uintptr(argument)); errno {
		case 0:
			return nil
		case unix.EINTR:
		default:
			return errno
		}
	}
}

func (c suspendedCall) answer(config Config) callResult {
	unchanged := callResult{id: c.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
	asked, isIPv4 := c.address()
	if !isIPv4 {
		return unchanged
	}
	socket, err := c.copySocket()
	if err != nil {
		return unchanged
	}
	defer unix.Close(socket)
	if kind, _ := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_TYPE); kind != unix.SOCK_STREAM {
		return unchanged
	}

	if c.number == unix.SYS_BIND {
		if !config.Network.Owns(asked.Addr()) {
			return unchanged
		}
		own := netip.AddrPortFrom(netip.MustParseAddr(config.Address), asked.Port())
		return c.result(unix.Bind(socket, socketAddress(own)))
	}
	switch target, allowed := config.Network.Connect(asked); {
	case !allowed:
		return c.result(unix.EHOSTUNREACH)
	case target != asked:
		return c.result(unix.Connect(socket, socketAddress(target)))
	}
	return unchanged
}

func (c suspendedCall) result(err error) callResult {
	errno, _ := errors.AsType[unix.Errno](err)
	return callResult{id: c.id, negatedErrno: -int32(errno)}
}

func socketAddress(address netip.AddrPort) unix.Sockaddr {
	return &unix.SockaddrInet4{Addr: address.Addr().As4(), Port: int(address.Port())}
}

// address reads the call's second argument from the caller's memory.
func (c suspendedCall) address() (_ netip.AddrPort, isIPv4 bool) {
	// A struct sockaddr_in starts with two bytes for the family, two for the port and four for the address.
	raw := make([]byte, 8)
	here := unix.Iovec{Base: &raw[0]}
	here.SetLen(len(raw))
	there := unix.RemoteIovec{Base: uintptr(c.args[1]), Len: len(raw)}
	_, err := unix.ProcessVMReadv(int(c.thread), []unix.Iovec{here}, []unix.RemoteIovec{there}, 0)
	if err != nil || binary.NativeEndian.Uint16(raw) != unix.AF_INET {
		return netip.AddrPort{}, false
	}
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte(raw[4:])), binary.BigEndian.Uint16(raw[2:])), true
}

// copySocket returns a descriptor of this process for the call's first argument.
func (c suspendedCall) copySocket() (int, error) {
	// Descriptors belong to the process, and only its status says which process a thread is part of.
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", c.thread))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(status), "\nTgid:")
	line, _, _ := strings.Cut(rest, "\n")
	id, err := strconv.Atoi(strings.TrimSpace(line))
	if err != nil {
		return 0, err
	}
	process, err := unix.PidfdOpen(id, 0)
	if err != nil {
		return 0, err
	}
	defer unix.Close(process)
	return unix.PidfdGetfd(process, int(c.args[0]), 0)
}
