package deploy

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy/hostjob"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
)

// A NotASystemError names a store path that is not a NixOS system.
type NotASystemError struct {
	System nixstore.Path
	Lacks  string
}

func (e *NotASystemError) Error() string {
	return fmt.Sprintf("%s is not a NixOS system: it has no %s", e.System, e.Lacks)
}

// A SpecialisationError names a specialisation that a system lacks.
type SpecialisationError struct {
	System nixstore.Path
	Name   string
}

func (e *SpecialisationError) Error() string {
	return fmt.Sprintf("%s has no specialisation %q", e.System, e.Name)
}

// A PlatformError means that a system's programs cannot run on the host.
type PlatformError struct{ Platform, Machine string }

func (e *PlatformError) Error() string {
	return fmt.Sprintf("the system is built for %s, but the host's architecture is %s", e.Platform, e.Machine)
}

// systemFiles are what makes a store path a NixOS system that can be deployed.
func systemFiles() []string { return []string{"nixos-version", "bin/switch-to-configuration"} }

// CheckSystem makes sure that a path of the local store is a NixOS system with
// that specialisation, and returns what a host runs after switching to it.
func CheckSystem(
	ctx context.Context, store nixstore.Store, system nixstore.Path, specialisation string,
) (nixstore.Path, error) {
	for _, name := range systemFiles() {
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
	if platform != "" && !slices.Contains(PlatformsOf(machine), platform) {
		return &PlatformError{Platform: platform, Machine: machine}
	}
	return nil
}

// PlatformsOf lists the platforms whose programs run on what `uname -m` names.
func PlatformsOf(machine string) []string {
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

// Contents sums up a system's closure.
type Contents struct {
	// Size is that of all its paths' archives, in bytes.
	Size int64
	// Packages maps each name to its version, or to several joined by ", ". Paths without a version are left out.
	Packages map[string]string
}

var (
	// Patches, sources and unit files have digits in their names, but no version.
	notAPackage = regexp.MustCompile(
		`\.(patch|diff|drv|conf|service|socket|timer|target|mount|slice|rules|json|sh|pam|tar(\.\w+)?)$`)
	outputSuffix = regexp.MustCompile(`-(bin|lib|lib32|lib64|libgcc|dev|out|man|doc|devdoc|info|debug|static|data|` +
		`getent|modules|modules-shrunk|terminfo)$`)
)

// LocalContents reads the closure of a path in the deployer's store.
func LocalContents(ctx context.Context, store nixstore.Store, path nixstore.Path) (*Contents, error) {
	infos, err := store.Closure(ctx, path)
	if err != nil {
		return nil, err
	}
	closure := make([]hostjob.StorePath, len(infos))
	for i, info := range infos {
		closure[i] = hostjob.StorePath{Path: info.Path, Size: info.NarSize}
	}
	return ContentsOf(closure), nil
}

// ContentsOf sums up a closure, such as Status.Closure. It is nil for an empty one.
func ContentsOf(closure []hostjob.StorePath) *Contents {
	if len(closure) == 0 {
		return nil
	}
	contents := &Contents{Packages: map[string]string{}}
	versions := map[string][]string{}
	for _, member := range closure {
		contents.Size += member.Size
		name, version := member.Path.Package()
		version = outputSuffix.ReplaceAllString(version, "")
		startsWithDigit := version != "" && version[0] >= '0' && version[0] <= '9'
		if startsWithDigit && !notAPackage.MatchString(version) {
			versions[name] = append(versions[name], version)
		}
	}
	for name, list := range versions {
		slices.Sort(list)
		contents.Packages[name] = strings.Join(slices.Compact(list), ", ")
	}
	return contents
}
