package nixeval

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/go-version"
)

// flakeSettings returns, as arguments, those settings of a flake's nixConfig that Nix would apply.
// We build a derivation and not the flake, so Nix itself would miss the caches that they name.
//
// A setting can run programs, so it needs the user's consent, given in one of the
// ways that Nix knows: accept-flake-config, or an answer that Nix has saved.
func flakeSettings(ctx context.Context, req Request, release *version.Version, local *folder) ([]string, error) {
	inWorkTree := local != nil && local.inWorkTree()
	if inWorkTree && !bytes.Contains(local.flakeText(), []byte("nixConfig")) {
		return nil, nil
	}
	acceptsAll, err := acceptsFlakeConfig(ctx, req, release)
	if err != nil {
		return nil, err
	}
	saved := savedAnswers()
	if !acceptsAll && len(saved) == 0 {
		return nil, nil
	}

	var file string
	if inWorkTree {
		file = "/. + " + quote(filepath.Join(local.dir, "flake.nix"))
	} else if file, err = fetchFlakeFile(ctx, req, release, local); err != nil {
		return nil, err
	}
	var settings map[string]string
	expression := fmt.Sprintf("(%s) (import (%s))", settingsFunction, file)
	if err := askNix(ctx, req, &settings, "eval", "--json", "--impure", "--expr", expression); err != nil {
		return nil, err
	}
	var args []string
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		if value := settings[name]; acceptsAll || saved[name][value] {
			args = append(args, "--option", name, value)
		}
	}
	return args, nil
}

// settingsFunction writes a flake's nixConfig as nix.conf would.
const settingsFunction = `flake: builtins.mapAttrs
  (_: value: if builtins.isBool value then builtins.toJSON value else toString value)
  (flake.nixConfig or { })`

// acceptsFlakeConfig returns accept-flake-config, from the user's arguments or else from nix.conf.
func acceptsFlakeConfig(ctx context.Context, req Request, release *version.Version) (bool, error) {
	const name = "accept-flake-config"
	value, given := settingIn(req.Arguments, name)
	if !given {
		settings, err := nixSettings(ctx, req, release)
		if err != nil {
			return false, err
		}
		value = fmt.Sprint(settings[name].Value)
	}
	return slices.Contains([]string{"true", "yes", "1"}, value), nil
}

// A setting is one entry of Nix's configuration.
type setting struct {
	Value any `json:"value"`
}

// nixSettings returns Nix's configuration by name, as nix.conf and the environment give it.
func nixSettings(ctx context.Context, req Request, release *version.Version) (map[string]setting, error) {
	command := []string{"config", "show", "--json"}
	if release.LessThan(hasConfigShow) {
		command = []string{"show-config", "--json"}
	}
	var settings map[string]setting
	err := askNix(ctx, req, &settings, command...)
	return settings, err
}

// settingIn returns the last value that Nix's arguments give a setting: as --option NAME VALUE,
// as --NAME VALUE, or for a switch as --NAME or --no-NAME.
func settingIn(args []string, name string) (value string, given bool) {
	for i, arg := range slices.Backward(args) {
		rest := args[i+1:]
		switch {
		case arg == "--option" && len(rest) >= 2 && rest[0] == name:
			return rest[1], true
		case arg == "--no-"+name:
			return "false", true
		case arg == "--"+name && len(rest) > 0 && !strings.HasPrefix(rest[0], "-"):
			return rest[0], true
		case arg == "--"+name:
			return "true", true
		}
	}
	return "", false
}

// savedAnswers returns what the user has told Nix to trust or distrust for good, by setting and then by value.
func savedAnswers() (answers map[string]map[string]bool) {
	home, _ := os.UserHomeDir()
	data := cmp.Or(os.Getenv("XDG_DATA_HOME"), filepath.Join(home, ".local", "share"))
	dir := cmp.Or(os.Getenv("NIX_DATA_HOME"), filepath.Join(data, "nix"))
	// A missing file trusts nothing, and Nix has already failed on a damaged one.
	text, _ := os.ReadFile(filepath.Join(dir, "trusted-settings.json"))
	_ = json.Unmarshal(text, &answers)
	return answers
}

// fetchFlakeFile returns an expression for the flake.nix of a remote flake, or of a revision of a local one.
// The evaluation or its cache has just fetched it, so this takes no download.
func fetchFlakeFile(ctx context.Context, req Request, release *version.Version, local *folder) (string, error) {
	reference := req.Flake.Source
	_, query, _ := strings.Cut(reference, "?")
	parameters, _ := url.ParseQuery(query)
	dir := parameters.Get("dir")
	if local != nil {
		reference = local.reference()
		dir, _ = filepath.Rel(local.root, local.dir)
	}
	var fetched struct {
		// Path is printed by nix flake metadata, and StorePath by nix flake prefetch.
		Path, StorePath string
		// Locked also knows the folder that a registry entry names.
		Locked struct{ Dir string }
	}
	// prefetch would also download the flake registry, so it serves only where metadata puts nothing in the store.
	command := "metadata"
	if !release.LessThan(copiesLazily) {
		command = "prefetch"
	}
	args := slices.Concat([]string{"flake", command, "--json", "--no-write-lock-file", reference}, req.Arguments)
	if err := askNix(ctx, req, &fetched, args...); err != nil {
		return "", err
	}
	source := cmp.Or(fetched.StorePath, fetched.Path)
	below := filepath.Join("/", cmp.Or(dir, fetched.Locked.Dir), "flake.nix")
	return fmt.Sprintf("builtins.storePath %s + %s", quote(source), quote(below)), nil
}

// askNix runs a subcommand of nix and decodes the JSON that it prints.
func askNix(ctx context.Context, req Request, result any, args ...string) error {
	out, err := runNix(ctx, req.log, args...)
	if err != nil {
		return err
	}
	return json.Unmarshal(out, result)
}
