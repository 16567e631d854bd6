package flakecli

import (
	"errors"
	"io"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
)

// parentCheckMilliseconds is how long the relay may outlive the CLI while another process holds its input open.
const parentCheckMilliseconds = 200

// Relay copies the provider's progress from the pipe in to out, until the pipe or the parent process has ended.
// parent is the ID of that process, which is the CLI.
func Relay(in *os.File, out io.Writer, parent int) error {
	// Ctrl-C reaches the whole process group, and the provider goes on reporting while it stops.
	signal.Ignore(syscall.SIGINT, syscall.SIGTERM)

	// This takes all that a pipe holds, so one read after the CLI's end gets the rest of what was written.
	buffer := make([]byte, 1<<20)
	for {
		// A process gets a new parent as soon as the old one ends, even if nobody has waited for that yet.
		orphaned := os.Getppid() != parent
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(in.Fd()), Events: unix.POLLIN}}, parentCheckMilliseconds)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil {
			return err
		}
		if ready > 0 {
			length, err := in.Read(buffer)
			if errors.Is(err, io.EOF) {
				return nil
			}
			if err != nil {
				return err
			}
			if _, err := out.Write(buffer[:length]); err != nil {
				return err
			}
		}
		if orphaned {
			return nil
		}
	}
}
