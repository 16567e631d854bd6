package nixeval

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"unicode"
)

// A Flake names one NixOS configuration, as in ".#web".
type Flake struct {
	// Source is a flake reference.
	Source string
	// Name is an attribute of its nixosConfigurations; empty if none was given.
	Name string
}

var bareWord = regexp.MustCompile(`^\w[\w.-]*$`)

// ParseFlake reads the value of nixos-rebuild's --flake. It also takes a quoted name, a
// leading ~, and a bare relative folder, which is what path.module gives and
// Nix would look up in its registry.
func ParseFlake(text string) (Flake, error) {
	text = strings.TrimSpace(text)
	source, name, _ := strings.Cut(text, "#")
	switch {
	case text == "":
		return Flake{}, errors.New(`the flake is empty; write it as nixos-rebuild does, such as ".#web"`)
	case strings.ContainsFunc(text, unicode.IsControl):
		return Flake{}, fmt.Errorf("the flake %q holds a control character", text)
	case strings.Contains(name, "#"):
		return Flake{}, fmt.Errorf(`the flake %q has more than one "#"; write it such as ".#web"`, text)
	case strings.HasPrefix(source, "-"):
		return Flake{}, fmt.Errorf("the flake %q starts like an option; put ./ before a folder of that name", text)
	}

	if len(name) >= 2 && name[0] == '"' && name[len(name)-1] == '"' {
		name = name[1 : len(name)-1]
	}
	if decoded, err := url.PathUnescape(name); err == nil && !strings.ContainsFunc(decoded, unicode.IsControl) {
		name = decoded
	}
	source, err := expandSource(source)
	if isNixFile(source) && (name == "" || !looksLikePath(source)) {
		return Flake{}, fmt.Errorf("%q is a Nix file, not a flake. %s", source, withoutFlakeHint(source))
	}
	// A single word is a configuration's name by mistake. Nix would fetch its registry to look for such a flake.
	if bareWord.MatchString(source) && name == "" {
		return Flake{}, fmt.Errorf(`the flake %q lacks a folder and a "#"; `+
			`for a configuration of this folder's flake, write ".#%s"`, text, source)
	}
	return Flake{Source: source, Name: name}, err
}

// String writes the flake for nixos-rebuild.
func (f Flake) String() string { return f.Source + "#" + url.PathEscape(f.Name) }

func expandSource(source string) (string, error) {
	scheme, rest := cutLocalScheme(source)
	if rest == "~" || strings.HasPrefix(rest, "~/") {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", fmt.Errorf("cannot expand the ~ in %q: %w", source, err)
		}
		return scheme + home + rest[1:], nil
	}
	if source == "" {
		return ".", nil
	}
	folder, _, _ := strings.Cut(source, "?")
	if scheme == "" && !looksLikePath(folder) && exists(filepath.Join(folder, "flake.nix")) {
		return "./" + source, nil
	}
	return source, nil
}

const (
	pathScheme = "path:"
	gitScheme  = "git+file:"
)

// cutLocalScheme splits off a scheme that names a folder on this machine.
func cutLocalScheme(source string) (scheme, rest string) {
	for _, scheme := range []string{pathScheme, gitScheme} {
		if rest, ok := strings.CutPrefix(source, scheme); ok {
			return scheme, strings.TrimPrefix(rest, "//")
		}
	}
	return "", source
}

// isNixFile reports whether a source names a configuration in the way of the tools that use no flake.
func isNixFile(source string) bool {
	if strings.HasPrefix(source, "<") {
		return true
	}
	info, err := os.Stat(source)
	isFolder := err == nil && info.IsDir()
	isURL := strings.Contains(source, ":")
	return strings.HasSuffix(source, ".nix") && filepath.Base(source) != "flake.nix" && !isFolder && !isURL
}

func looksLikePath(source string) bool {
	return strings.HasPrefix(source, ".") || strings.HasPrefix(source, "/")
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
