package nixstore

import (
	"io"
	"syscall"

	"golang.org/x/sys/unix"
)

// widenPipe lets nix-store run a megabyte ahead of its reader, where the system allows it.
func widenPipe(pipe io.Reader) {
	file, ok := pipe.(syscall.Conn)
	if !ok {
		return
	}
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, 1<<20) })
	}
}
