package nixos

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// cliDestroys reports whether the CLI that has started this provider is planning a destroy.
//
// Before a destroy, the CLI plans the whole configuration as usual and throws that plan away. The protocol does not
// tell a provider so, which leaves the CLI's command line. A destroy that is missed here only costs a build.
var cliDestroys = sync.OnceValue(func() bool { return asksForDestroy(commandLine(os.Getppid())) })

// commandLine returns the words of a process's command, or none if they cannot be read.
func commandLine(pid int) []string {
	if text, err := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid)); err == nil {
		return strings.Split(string(text), "\x00")
	}
	// macOS has no /proc.
	text, _ := exec.Command("/bin/ps", "-ww", "-o", "args=", "-p", strconv.Itoa(pid)).Output()
	return strings.Fields(string(text))
}

// asksForDestroy recognises `destroy`, `plan -destroy` and `apply -destroy`.
func asksForDestroy(words []string) bool {
	if len(words) == 0 {
		return false
	}
	arguments := words[1:]
	subcommand := slices.IndexFunc(arguments, func(word string) bool { return !strings.HasPrefix(word, "-") })
	if subcommand >= 0 && arguments[subcommand] == "destroy" {
		return true
	}
	return slices.ContainsFunc(arguments, func(word string) bool {
		return slices.Contains([]string{"-destroy", "--destroy", "-destroy=true", "--destroy=true"}, word)
	})
}
