package bench_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/test/bench"
)

// processes returns the folder in /proc of each process.
func processes() []string {
	folders, _ := filepath.Glob("/proc/[0-9]*") // fails only for a bad pattern
	return folders
}

// status returns a number from a process's status file, or zero if it has ended.
func status(process, field string) int64 {
	text, _ := os.ReadFile(process + "/status")
	_, rest, _ := strings.Cut(string(text), "\n"+field+":")
	line, _, _ := strings.Cut(rest, "\n")
	n, _ := strconv.ParseInt(strings.TrimSpace(strings.TrimSuffix(line, "kB")), 10, 64)
	return n
}

// children returns the IDs of this process's children, adopted ones included.
func children() (ids []int) {
	for _, process := range processes() {
		if status(process, "PPid") == int64(os.Getpid()) {
			ids = append(ids, int(status(process, "Pid")))
		}
	}
	return ids
}

// waitForOrphans returns the CPU time of the processes that a command has left behind, which are this process's
// children but for the earlier ones. One is the provider's keeper of logins, which encrypts a whole copy.
// A host that an install has rebooted is a new child too, but in a namespace of its own.
func waitForOrphans(b *testing.B, earlier []int) (cpu time.Duration) {
	ownNamespace, err := os.Readlink("/proc/self/ns/pid")
	testenv.Must(b, err)
	for _, id := range children() {
		// The link of a process that has ended cannot be read.
		namespace, err := os.Readlink(fmt.Sprintf("/proc/%d/ns/pid", id))
		isHost := err == nil && namespace != ownNamespace
		if isHost || slices.Contains(earlier, id) {
			continue
		}
		orphan, err := os.FindProcess(id)
		testenv.Must(b, err)
		state, err := orphan.Wait()
		testenv.Must(b, err)
		cpu += state.UserTime() + state.SystemTime()
	}
	return cpu
}

// watchMemory follows the provider that a CLI starts, its keeper of logins, and every process of the first host.
func (h *hosts) watchMemory(cli int, done <-chan struct{}, run *bench.Run) {
	namespace := h.targets[0].Run(`readlink /proc/self/ns/pid`)
	isKeeper := func(process string) bool {
		arguments, _ := os.ReadFile(process + "/cmdline")
		return strings.Contains(string(arguments), fmt.Sprintf("-keep-logins-for=%d\x00", cli))
	}
	var provider, keeper int64
	for {
		select {
		case <-done:
			run.ProviderMemory = provider + keeper
			return
		case <-time.After(25 * time.Millisecond):
		}
		var host int64
		for _, process := range processes() {
			if own, _ := os.Readlink(process + "/ns/pid"); own == namespace {
				host += status(process, "VmRSS") << 10
				continue
			}
			parent := int(status(process, "PPid"))
			if parent == cli {
				provider = max(provider, status(process, "VmHWM")<<10)
			} else if parent == os.Getpid() && isKeeper(process) {
				keeper = max(keeper, status(process, "VmHWM")<<10)
			}
		}
		run.HostMemory = max(run.HostMemory, host)
	}
}
