package nixeval

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// terraformFile matches state, variables and saved plans, which all hold secrets.
var terraformFile = regexp.MustCompile(`(?i)(\.tfstate($|\.)|\.tfvars(\.json)?$|(^|\.)tfplan$)`)

// zipMagic starts a saved plan, and not a script that happens to be named tfplan.
const zipMagic = "PK\x03\x04"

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
		if !entry.IsDir() && terraformFile.MatchString(entry.Name()) {
			return &PrivateFileError{File: path, Cure: cure}
		}
		return ctx.Err()
	})
}

// checkTrackedState catches the state and plans that `git add .` picks up where no .gitignore hides them.
func (f *folder) checkTrackedState(ctx context.Context) error {
	// Nix reads a repository without the git program, so its absence is no reason to fail.
	tracked, _ := gitFiles(ctx, f.root, "--",
		":(glob,icase)**/*.tfstate*", ":(glob,icase)**/*tfplan", ":(glob,exclude)**/testdata/**")
	for _, name := range tracked {
		file := filepath.Join(f.root, name)
		if terraformFile.MatchString(filepath.Base(name)) && holdsPlainState(file) {
			return &PrivateFileError{
				File: file,
				Cure: "Nix copies every file that git tracks. Run `git rm --cached` on it, which keeps the file, " +
					"and add it to .gitignore.",
			}
		}
	}
	return nil
}

// holdsPlainState tells state and saved plans from what is committed on purpose under such a name.
func holdsPlainState(file string) bool {
	if slices.Contains([]string{".age", ".asc", ".enc", ".gpg"}, filepath.Ext(file)) {
		return false
	}
	// Nix too leaves out a file that was deleted from the work tree.
	content, err := os.ReadFile(file)
	if err != nil {
		return false
	}
	if strings.HasSuffix(strings.ToLower(file), "tfplan") {
		return bytes.HasPrefix(content, []byte(zipMagic))
	}
	var openTofu struct {
		Encrypted string `json:"encrypted_data"`
	}
	return json.Unmarshal(content, &openTofu) != nil || openTofu.Encrypted == ""
}

// firstUntracked returns an untracked or ignored file beside a tracked flake.
// A flake that git does not track at all merely lies below some repository.
func (f *folder) firstUntracked(ctx context.Context) string {
	tracked, _ := gitFiles(ctx, f.dir, "--", "flake.nix")
	others, _ := gitFiles(ctx, f.root, "--others", "--directory", "--no-empty-directory")
	if len(tracked) == 0 || len(others) == 0 {
		return ""
	}
	return others[max(0, slices.IndexFunc(others, terraformFile.MatchString))]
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
