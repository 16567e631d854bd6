package nixeval

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/go-version"
)

// A folder is a flake source on this machine.
type folder struct {
	// root is what Nix copies into the store: all of it, or with git its tracked files.
	root string
	git  bool
	// dir holds flake.nix, at or below root.
	dir string
	// scheme and query are as the user wrote them.
	scheme, query string
}

// locate finds the folder that Nix will copy for a source, by Nix's own rules.
// It returns nil for a source that is fetched from elsewhere.
func locate(source string) (*folder, error) {
	scheme, rest := cutLocalScheme(source)
	if scheme == "" && !looksLikePath(source) {
		return nil, nil
	}
	path, query, _ := strings.Cut(rest, "?")
	if decoded, err := url.PathUnescape(path); scheme != "" && err == nil {
		path = decoded
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if filepath.Base(path) == "flake.nix" {
		path = filepath.Dir(path)
	}
	resolved, err := filepath.EvalSymlinks(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("the flake folder %s does not exist; "+
			"a relative one starts from where Terraform runs", path)
	}
	if err != nil {
		return nil, err
	}

	f := &folder{root: resolved, dir: resolved, git: scheme == gitScheme, scheme: scheme, query: query}
	if scheme != "" {
		parameters, _ := url.ParseQuery(query) // Nix reports a malformed query.
		f.dir = filepath.Join(f.root, parameters.Get("dir"))
		return f, nil
	}
	// Nix looks for flake.nix in the folders above, but not beyond the top of a repository.
	repository := findUp(resolved, ".git")
	if dir := findUp(resolved, "flake.nix"); len(dir) >= len(repository) && dir != "" {
		f.root, f.dir = dir, dir
	}
	if repository != "" {
		f.root = repository
		f.git = true
	}
	return f, nil
}

// revision returns the commit or branch that the reference names, or "" for the work tree.
func (f *folder) revision() string {
	parameters, _ := url.ParseQuery(f.query)
	if !f.git {
		return ""
	}
	return cmp.Or(parameters.Get("rev"), parameters.Get("ref"))
}

// inWorkTree reports whether Nix reads the flake from the files in the folder, and not from git's history.
func (f *folder) inWorkTree() bool {
	bare := f.scheme == gitScheme && !exists(filepath.Join(f.root, ".git"))
	return f.revision() == "" && !bare
}

// flakeText returns the flake.nix of the work tree, or nil. Nix reports one that cannot be read.
func (f *folder) flakeText() []byte {
	text, _ := os.ReadFile(filepath.Join(f.dir, "flake.nix"))
	return text
}

// selfSubmodules matches `inputs.self.submodules = true`, also in its nested forms.
var selfSubmodules = regexp.MustCompile(`(?m)^[^#\n]*\bself"?\s*(\.|=\s*\{[^}]*)\s*"?submodules"?\s*=\s*true`)

// withSubmodules reports whether Nix also copies the repository's submodules.
func (f *folder) withSubmodules() bool {
	parameters, _ := url.ParseQuery(f.query)
	return slices.Contains([]string{"1", "true"}, parameters.Get("submodules")) || selfSubmodules.Match(f.flakeText())
}

// findUp returns the nearest folder at or above dir that holds name, or "".
func findUp(dir, name string) string {
	for !exists(filepath.Join(dir, name)) {
		if dir == filepath.Dir(dir) {
			return ""
		}
		dir = filepath.Dir(dir)
	}
	return dir
}

// reference returns the flake reference of the folder.
func (f *folder) reference() string {
	reference := f.dir
	if f.scheme != "" {
		reference = f.scheme + "//" + (&url.URL{Path: f.root}).EscapedPath()
	}
	if f.query != "" {
		reference += "?" + f.query
	}
	return reference
}

// untracked reports whether a file of the work tree is hidden from Nix.
func (f *folder) untracked(ctx context.Context, name string) bool {
	path := filepath.Join(f.root, name)
	if !f.git || !exists(path) {
		return false
	}
	repository := findUp(path, ".git")
	if repository != f.root && !f.withSubmodules() {
		return true
	}
	tracked, err := gitFiles(ctx, repository, "--", ":(literal)"+path)
	return err == nil && len(tracked) == 0
}

var plainPath = regexp.MustCompile(`^[a-zA-Z0-9._~!$&'()*+,;=/-]*$`)

// nixCanParsePath reports whether that Nix can parse a reference to the folder.
func (f *folder) nixCanParsePath(nix *version.Version) bool {
	if nix.LessThan(takesAnyPath) {
		return plainPath.MatchString(f.dir)
	}
	return f.scheme != "" || !strings.ContainsAny(f.dir, "#?%")
}

// copyTo copies what Nix would take from the folder into scratch, and returns a
// reference to the copy. It serves a folder whose path Nix cannot parse; a link
// with a plain name would not do, since Nix follows no link to a git work tree.
func (f *folder) copyTo(ctx context.Context, scratch string) (string, error) {
	if f.revision() != "" {
		return "", errors.New("this Nix cannot read a revision of a repository whose path has spaces " +
			"or other unusual characters; move the repository or use Nix " + takesAnyPath.Original() + " or newer")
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
	return gitScheme + "//" + target + query, f.copyRepository(ctx, target)
}

func (f *folder) copyRepository(ctx context.Context, to string) error {
	tracked, err := trackedFiles(ctx, f.root, f.withSubmodules())
	if err != nil {
		return err
	}
	if _, err := git(ctx, filepath.Dir(to), "init", to); err != nil {
		return err
	}
	for _, name := range tracked {
		// A tracked file may have been deleted from the work tree.
		err := copyFile(filepath.Join(f.root, name), filepath.Join(to, name))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	_, err = git(ctx, to, "add", "--force", ".")
	return err
}

func copyFile(from, to string) error {
	info, err := os.Lstat(from)
	if err != nil || info.IsDir() { // A folder is a submodule that was not asked for.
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

// git runs git on the repository that holds dir.
func git(ctx context.Context, dir string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "git", append([]string{"-C", dir}, args...)...)
	// Under a git hook these name the user's repository, whatever dir is.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return name == "GIT_DIR" || name == "GIT_INDEX_FILE" || name == "GIT_WORK_TREE"
	})
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("git %s in %s: %w", args[0], dir, err)
	}
	return string(out), nil
}

// gitFiles runs git ls-files in dir.
func gitFiles(ctx context.Context, dir string, args ...string) ([]string, error) {
	out, err := git(ctx, dir, append([]string{"ls-files", "-z"}, args...)...)
	return splitAtNUL(out), err
}

func splitAtNUL(out string) []string {
	return strings.FieldsFunc(out, func(r rune) bool { return r == 0 })
}

// trackedFiles lists the files of a repository, and if asked those of its submodules that are checked out.
// git's own --recurse-submodules would skip the ones that are not marked active, which Nix does not.
func trackedFiles(ctx context.Context, repository string, submodules bool) ([]string, error) {
	names, err := gitFiles(ctx, repository)
	if err != nil || !submodules {
		return names, err
	}
	var all []string
	for _, name := range names {
		dir := filepath.Join(repository, name)
		info, err := os.Lstat(dir)
		if err != nil || !info.IsDir() || !exists(filepath.Join(dir, ".git")) {
			all = append(all, name)
			continue
		}
		inner, err := trackedFiles(ctx, dir, true)
		if err != nil {
			return nil, err
		}
		for _, file := range inner {
			all = append(all, filepath.Join(name, file))
		}
	}
	return all, nil
}
