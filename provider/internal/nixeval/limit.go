package nixeval

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"

	"github.com/pbnjay/memory"
)

// evaluationMemory is what is set aside for evaluating one NixOS configuration.
const evaluationMemory = 2 << 30

// MaxEvaluations returns how many evaluations may run at once: the value of
// CLOUDLESS_MAX_EVALUATIONS, else what the processors and the memory allow.
// Terraform reads ten data sources at a time, which would exhaust a small runner.
func MaxEvaluations() (int, error) {
	if text := strings.TrimSpace(os.Getenv("CLOUDLESS_MAX_EVALUATIONS")); text != "" {
		count, err := strconv.Atoi(text)
		if err != nil || count < 1 {
			return 0, fmt.Errorf("CLOUDLESS_MAX_EVALUATIONS is %q; set it to a whole number of at least 1", text)
		}
		return count, nil
	}
	return evaluationsFor(usableMemory(), runtime.GOMAXPROCS(0)), nil
}

func evaluationsFor(bytes uint64, processors int) int {
	return max(1, min(processors, int(bytes/evaluationMemory)))
}

// usableMemory is the machine's memory, or a container's share of it.
func usableMemory() uint64 {
	usable := memory.TotalMemory()
	for _, file := range []string{"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"} {
		text, _ := os.ReadFile(file) // A missing file, like "max", is no limit.
		if limit, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64); err == nil {
			usable = min(usable, limit)
		}
	}
	return usable
}
