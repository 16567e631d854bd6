package testenv

import (
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
)

var (
	buildLock sync.Mutex
	built     = map[string]bool{}
)

// Binary builds a command of provider/cmd and returns its path. The file is kept
// in the checkout's .tools folder, where Go skips the link while it is current.
func Binary(t testing.TB, name string) string {
	t.Helper()
	buildLock.Lock()
	defer buildLock.Unlock()

	path := filepath.Join(Root(t), ".tools", "build", name)
	if !built[name] {
		cmd := exec.CommandContext(t.Context(), Tool(t, "go"), "build", "-o", path, "./provider/cmd/"+name)
		cmd.Dir = Root(t)
		cmd.Env = startEnv
		Output(t, cmd)
		built[name] = true
	}
	return path
}
