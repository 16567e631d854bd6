package workdir

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

func TestCloseEndsChildrenAndDeletesReadOnlyFoldersButNoLinkTarget(t *testing.T) {
	t.Setenv("TMPDIR", filepath.Dir(testenv.WriteFile(t, filepath.Join(t.TempDir(), "a b'$c", "keep"), "")))
	dir, err := New()
	testenv.Must(t, err)
	store := filepath.Dir(testenv.WriteFile(t, filepath.Join(dir.Path, "store", "file"), ""))
	testenv.Must(t, os.Symlink(os.TempDir(), filepath.Join(store, "link")))
	testenv.Must(t, os.Chmod(store, 0o555))
	child := dir.Command(t.Context(), "sleep", "60")
	testenv.Must(t, child.Start())

	testenv.Must(t, dir.Close())
	if err := child.Wait(); err == nil || err.Error() != "signal: terminated" {
		t.Errorf("the child ended with %v", err)
	}
	if left, err := os.ReadDir(os.TempDir()); err != nil || len(left) != 1 || left[0].Name() != "keep" {
		t.Errorf("left: %v, %v", left, err)
	}
}
