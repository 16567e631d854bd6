package nixeval

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
)

// settingsFunction spells a flake's nixConfig as nix.conf would.
const settingsFunction = `flake: builtins.mapAttrs
  (_: value: if builtins.isBool value then builtins.toJSON value else toString value)
  (flake.nixConfig or { })`

// flakeSettings returns a flake's nixConfig as arguments, if the user accepts it.
// We build a derivation and not the flake, so Nix would miss the caches that it names.
func (b *Builder) flakeSettings(ctx context.Context, req Request, local *folder) ([]string, error) {
	if !slices.Contains(req.Arguments, "--accept-flake-config") {
		return nil, nil
	}
	out, err := b.nix.command(ctx, req.log, "eval", "--json", "--file", filepath.Join(local.dir, "flake.nix"), "--apply", settingsFunction)
	if err != nil {
		return nil, err
	}
	var settings map[string]string
	if err := json.Unmarshal(out, &settings); err != nil {
		return nil, fmt.Errorf("cannot read the flake's nixConfig: %w", err)
	}
	var args []string
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		args = append(args, "--option", name, settings[name])
	}
	return args, nil
}
