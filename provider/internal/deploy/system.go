package deploy

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
)

// CheckSystem makes sure that a path of the local store is a NixOS system with
// that specialisation, and returns what a host runs after switching to it.
func CheckSystem(ctx context.Context, store nixstore.Store, system nixstore.Path, specialisation string) (nixstore.Path, error) {
	for _, name := range []string{"nixos-version", "bin/switch-to-configuration"} {
		if exists, err := store.Exists(ctx, system, name); err != nil {
			return "", err
		} else if !exists {
			return "", &NotASystemError{System: system, Lacks: name}
		}
	}
	if specialisation == "" {
		return system, nil
	}
	link := path.Join("specialisation", specialisation)
	if exists, err := store.Exists(ctx, system, link); err != nil {
		return "", err
	} else if !exists {
		return "", &SpecialisationError{System: system, Name: specialisation}
	}
	target, err := store.Resolve(ctx, path.Join(string(system), link))
	if err != nil {
		return "", fmt.Errorf("specialisation %q: %w", specialisation, err)
	}
	return target, nil
}

// PlatformOf returns what a system is built for, such as x86_64-linux, or "" if it does not say.
func PlatformOf(ctx context.Context, store nixstore.Store, system nixstore.Path) (string, error) {
	text, err := store.ReadFile(ctx, system, "system")
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return strings.TrimSpace(string(text)), err
}

// CheckPlatform gives a *PlatformError if a platform's programs cannot run on what `uname -m` names.
func CheckPlatform(platform, machine string) error {
	if platform != "" && !slices.Contains(platformsOf(machine), platform) {
		return &PlatformError{Platform: platform, Machine: machine}
	}
	return nil
}

// platformsOf lists the platforms whose programs run on what `uname -m` names.
func platformsOf(machine string) []string {
	others := map[string][]string{
		"x86_64":  {"i686"},
		"aarch64": {"armv7l", "armv6l"},
		"armv8l":  {"armv7l", "armv6l"},
		"armv7l":  {"armv6l"},
		"ppc64le": {"powerpc64le"},
		"ppc64":   {"powerpc64"},
	}
	platforms := []string{machine + "-linux"}
	for _, other := range others[machine] {
		platforms = append(platforms, other+"-linux")
	}
	return platforms
}
