package nixeval

import (
	"context"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/hashicorp/go-version"
)

var plainPath = regexp.MustCompile(`^[a-zA-Z0-9._~!$&'()*+,;=/-]*$`)

// nameable reports whether that Nix can parse a reference to the folder.
func (f *folder) nameable(nix *version.Version) bool {
	if nix.LessThan(takesAnyPath) {
		return plainPath.MatchString(f.dir)
	}
	return f.scheme != "" || !strings.ContainsAny(f.dir, "#?%")
}

// stage copies what Nix would take from the folder into scratch, and returns a
// reference to the copy. Nix follows no link to a git work tree.
func (f *folder) stage(ctx context.Context, scratch string) (string, error) {
	if parameters, _ := url.ParseQuery(f.query); parameters.Has("ref") || parameters.Has("rev") {
		return "", errors.New("this Nix cannot read a revision of a repository whose path has spaces or other unusual characters; " +
			"move the repository or use Nix " + takesAnyPath.Original() + " or newer")
	}
	target := filepath.Join(scratch, "source")
	query := ""
	if below, _ := filepath.Rel(f.root, f.dir); below != "." {
		query = "?dir=" + url.PathEscape(below)
	}
	if !f.git {
		return pathScheme + target + query, os.CopyFS(target, os.DirFS(f.root))
	}
	// The copy is a repository too, since old releases take ?dir= only for those.
	return gitScheme + "//" + target + query, copyRepository(ctx, f.root, target)
}

func copyRepository(ctx context.Context, from, to string) error {
	tracked, err := gitFiles(ctx, from)
	if err != nil {
		return err
	}
	if _, err := git(ctx, filepath.Dir(to), "init", to); err != nil {
		return err
	}
	for _, name := range tracked {
		// A tracked file may have been deleted from the work tree.
		if err := copyFile(filepath.Join(from, name), filepath.Join(to, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	_, err = git(ctx, to, "add", "--force", ".")
	return err
}

func copyFile(from, to string) error {
	info, err := os.Lstat(from)
	if err != nil || info.IsDir() { // A folder is a submodule, which Nix leaves out too.
		return err
	}
	if err := os.MkdirAll(filepath.Dir(to), 0o755); err != nil {
		return err
	}
	if info.Mode()&fs.ModeSymlink != 0 {
		target, err := os.Readlink(from)
		if err != nil {
			return err
		}
		return os.Symlink(target, to)
	}
	content, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	return os.WriteFile(to, content, info.Mode().Perm())
}
