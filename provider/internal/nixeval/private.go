package nixeval

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// workingFile matches what shows that Terraform works in a folder: variables, which no content
// tells from other files, and the state and its lock, which may not hold anything yet.
var workingFile = regexp.MustCompile(`(?i)\.(tfvars(\.json)?|tfstate(\.backup|\.lock\.info)?)$`)

// A PrivateFileError refuses a flake whose evaluation would copy a private file
// into the Nix store, which every user of the machine can read.
type PrivateFileError struct {
	File string
	// Cure says how to keep the file out.
	Cure string
}

func (e *PrivateFileError) Error() string {
	return fmt.Sprintf("Nix would copy %s into its store, which every user of this machine can read. %s",
		e.File, e.Cure)
}

// checkPrivate refuses a folder from which Nix would copy state, variables or untracked files.
func (f *folder) checkPrivate(ctx context.Context) error {
	if strings.HasPrefix(f.root, "/nix/store/") {
		return nil
	}
	if revision := f.revision(); revision != "" {
		return checkRevision(ctx, f.root, revision, f.withSubmodules())
	}
	if f.git {
		return f.checkTrackedState(ctx)
	}

	cure := "Outside git, Nix copies the flake's whole folder. Run `git init` there and `git add` only the files " +
		"that the flake needs, or keep the flake in a folder of its own."
	if f.scheme == pathScheme && findUp(f.root, ".git") != "" {
		cure = `With "path:", Nix copies the whole folder. Leave "path:" out, and it copies only what git tracks.`
		if file := f.firstUntracked(ctx); file != "" {
			return &PrivateFileError{File: filepath.Join(f.root, file), Cure: cure}
		}
	}
	return filepath.WalkDir(f.root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		isWorkingFile := entry.Type().IsRegular() && workingFile.MatchString(entry.Name()) && !isEncrypted(path)
		if isWorkingFile || fileHoldsState(path) {
			return &PrivateFileError{File: path, Cure: cure}
		}
		return ctx.Err()
	})
}

// checkTrackedState catches the state and plans that `git add .` picks up where no .gitignore hides them.
func (f *folder) checkTrackedState(ctx context.Context) error {
	// Nix reads a repository without the git program, so its absence is no reason to fail.
	tracked, _ := trackedFiles(ctx, f.root, f.withSubmodules())
	for _, name := range tracked {
		file := filepath.Join(f.root, name)
		if !isTestData(name) && fileHoldsState(file) {
			return &PrivateFileError{
				File: file,
				Cure: "It holds Terraform's state or a plan, and Nix copies every file that git tracks. " +
					"Run `git rm --cached` on it in " + findUp(filepath.Dir(file), ".git") +
					", which keeps the file, and add it to .gitignore.",
			}
		}
	}
	return ctx.Err()
}

// isTestData reports whether a tracked file is a fixture, which is committed on purpose.
func isTestData(name string) bool { return strings.Contains("/"+name, "/testdata/") }

// checkRevision is checkTrackedState for a commit, from which Nix copies in place of the work tree.
func checkRevision(ctx context.Context, repository, revision string, submodules bool) error {
	// Nix reports a revision that does not exist, and git grep fails when it finds nothing.
	commit, _ := git(ctx, repository, "rev-parse", "--verify", "--end-of-options", revision+"^{commit}")
	commit = strings.TrimSpace(commit)
	if commit == "" {
		return ctx.Err()
	}
	candidates, _ := git(ctx, repository, "grep", "-lzF", "--no-recurse-submodules",
		"-e", `"lineage"`, "-e", `"terraform_version"`, "-e", "tfplan", commit)
	for _, object := range splitAtNUL(candidates) {
		name := strings.TrimPrefix(object, commit+":")
		content, _ := git(ctx, repository, "cat-file", "blob", object)
		if !isTestData(name) && holdsState(io.NewSectionReader(strings.NewReader(content), 0, int64(len(content)))) {
			return &PrivateFileError{
				File: filepath.Join(repository, name),
				Cure: "It holds Terraform's state or a plan, and is part of " + revision + ". " +
					"Remove it with `git rm --cached` and commit, or name a revision without it.",
			}
		}
	}
	if !submodules {
		return ctx.Err()
	}
	tree, _ := git(ctx, repository, "ls-tree", "-rdz", commit)
	for _, entry := range splitAtNUL(tree) {
		if submodule, ok := strings.CutPrefix(entry, "160000 commit "); ok {
			pinned, name, _ := strings.Cut(submodule, "\t")
			if err := checkRevision(ctx, filepath.Join(repository, name), pinned, true); err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}

// firstUntracked returns an untracked or ignored file beside a tracked flake.
// A flake that git does not track at all merely lies below some repository.
func (f *folder) firstUntracked(ctx context.Context) string {
	tracked, _ := gitFiles(ctx, f.dir, "--", "flake.nix")
	others, _ := gitFiles(ctx, f.root, "--others", "--directory", "--no-empty-directory")
	if len(tracked) == 0 || len(others) == 0 {
		return ""
	}
	return others[max(0, slices.IndexFunc(others, workingFile.MatchString))]
}

// checkOverrides applies checkPrivate to the folders that Nix's arguments bring in.
func checkOverrides(ctx context.Context, args []string) error {
	sourceAfter := map[string]int{"--override-input": 2, "--override-flake": 2, "--inputs-from": 1}
	for i, arg := range args {
		offset, ok := sourceAfter[arg]
		if !ok || i+offset >= len(args) {
			continue
		}
		f, err := locate(args[i+offset])
		if err == nil && f != nil {
			err = f.checkPrivate(ctx)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", arg, err)
		}
	}
	return nil
}
