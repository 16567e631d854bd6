package progress

import (
	"io"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// descriptorVariable names an open descriptor that the provider has inherited through the CLI.
const descriptorVariable = "CLOUDLESS_PROGRESS_FD"

// plugin is the provider's printer. Like a terminal, it serves the whole process.
var plugin *Printer

// StartInPlugin has Begin show its tasks to the user of Terraform. It must be called before any program is started.
//
// The CLI keeps a provider's standard output and error to itself. So the lines go to the descriptor that
// CLOUDLESS_PROGRESS_FD names, or else to the terminal, or else nowhere.
func StartInPlugin() {
	if display := pluginDisplay(); display != nil {
		plugin = New(display)
	}
}

// Begin is Printer.Begin for the provider. Without StartInPlugin its task shows nothing.
func Begin(name string) *Task { return plugin.Begin(name) }

func pluginDisplay() io.Writer {
	if file := claimDescriptor(); file != nil {
		return file
	}
	terminal, err := os.OpenFile("/dev/tty", os.O_WRONLY, 0)
	if err != nil {
		return nil
	}
	return terminal
}

// claimDescriptor returns the inherited descriptor, if there is one, and keeps it from the programs that we start.
// A daemon among those would otherwise hold a CI job's log open.
func claimDescriptor() *os.File {
	number, err := strconv.Atoi(strings.TrimSpace(os.Getenv(descriptorVariable)))
	// Unsetenv refuses only malformed names.
	_ = os.Unsetenv(descriptorVariable)
	// The standard descriptors carry the plugin's handshake and logs.
	if err != nil || number <= unix.Stderr {
		return nil
	}
	// A program in between may have passed the variable on and closed the descriptor, whose number then goes to a
	// file of this process. Go marks all of those close-on-exec, which an inherited descriptor cannot be.
	flags, err := unix.FcntlInt(uintptr(number), unix.F_GETFD, 0)
	if err != nil || flags&unix.FD_CLOEXEC != 0 {
		return nil
	}
	unix.CloseOnExec(number)
	return os.NewFile(uintptr(number), descriptorVariable)
}
