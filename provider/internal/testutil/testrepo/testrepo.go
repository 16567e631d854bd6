// Package testrepo makes git repositories for tests, and copies of the checkout. It runs the real git, with fixed
// settings, so that a commit's hash does not depend on who runs the test.
package testrepo

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

// Git runs git in a folder, with none of the user's settings and a fixed author and date.
func Git(t testing.TB, dir string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(
		t.Context(),
		testenv.Tool(t, "git"),
		append([]string{"-c", "safe.directory=*"}, args...)...)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "GIT_CONFIG_GLOBAL="+os.DevNull)
	for _, role := range []string{"GIT_AUTHOR_", "GIT_COMMITTER_"} {
		cmd.Env = append(cmd.Env, role+"NAME=test", role+"EMAIL=test@example.org", role+"DATE=2026-01-01T00:00:00Z")
	}
	return testenv.Output(t, cmd)
}

// Commit commits all of a folder, making it a repository first.
func Commit(t testing.TB, dir string) {
	t.Helper()
	Git(t, dir, "init")
	Git(t, dir, "add", "--all")
	Git(t, dir, "commit", "--message", "test")
}

// CopyCheckout copies the working tree into a folder: what git tracks, and new files that it does not ignore.
func CopyCheckout(t testing.TB, dir string) {
	t.Helper()
	root := testenv.Root(t)
	names := Git(t, root, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
	for name := range strings.SplitSeq(names, "\x00") {
		if target, err := os.Readlink(filepath.Join(root, name)); err == nil {
			testenv.Must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
			testenv.Must(t, os.Symlink(target, filepath.Join(dir, name)))
			continue
		}
		info, err := os.Stat(filepath.Join(root, name))
		if err != nil || info.IsDir() {
			continue
		}
		copied := testenv.WriteFile(t, filepath.Join(dir, name), ReadFile(t, filepath.Join(root, name)))
		testenv.Must(t, os.Chmod(copied, info.Mode()))
	}
}

// ReadFile returns the content of a file that must exist.
func ReadFile(t testing.TB, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	testenv.Must(t, err)
	return string(content)
}
