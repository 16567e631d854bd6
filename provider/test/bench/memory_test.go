package bench_test

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/test/bench"
)

// watchMemory follows the provider that a CLI starts, and every process of the first host.
func (s *site) watchMemory(cli int, done <-chan struct{}, run *bench.Run) {
	namespace := s.targets[0].Run(`readlink /proc/self/ns/pid`)
	for {
		select {
		case <-done:
			return
		case <-time.After(25 * time.Millisecond):
		}
		var host int64
		processes, _ := filepath.Glob("/proc/[0-9]*")
		for _, process := range processes {
			if own, _ := os.Readlink(process + "/ns/pid"); own == namespace {
				host += status(process, "VmRSS") << 10
			} else if status(process, "PPid") == int64(cli) {
				run.ProviderMemory = max(run.ProviderMemory, status(process, "VmHWM")<<10)
			}
		}
		run.HostMemory = max(run.HostMemory, host)
	}
}

// status returns a number from a process's status file, or zero if it has ended.
func status(process, field string) int64 {
	text, _ := os.ReadFile(process + "/status")
	_, rest, _ := strings.Cut(string(text), "\n"+field+":")
	line, _, _ := strings.Cut(rest, "\n")
	n, _ := strconv.ParseInt(strings.TrimSpace(strings.TrimSuffix(line, "kB")), 10, 64)
	return n
}
