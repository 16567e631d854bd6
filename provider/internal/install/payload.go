package install

import (
	"context"
	"fmt"
	"strings"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/hostbuild"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

// A payload is a system and a disk script. Each is in the local store, or else its derivation is.
type payload struct {
	system, diskScript nixstore.Path
	// These are nil for a path that is copied, and not built on the host.
	systemDerivation, diskScriptDerivation *hostbuild.Derivation
	// platform is such as x86_64-linux, or empty if the system does not say.
	platform string
	// systemSize is what the new disk is known to need, in bytes: the closure of the system, or of its derivation.
	systemSize int64
}

// Check gives the *PayloadError that Run would for the request's system and disk script. It needs no host.
func Check(ctx context.Context, request Request) error {
	_, err := prepare(ctx, request)
	return err
}

// prepare checks both paths. It fetches those that are to be copied from the deployer's caches, if need be.
func prepare(ctx context.Context, request Request) (payload, error) {
	var p payload
	if err := p.addSystem(ctx, request); err != nil {
		return payload{}, err
	}
	if err := p.addDiskScript(ctx, request); err != nil {
		return payload{}, err
	}
	return p, nil
}

func (p *payload) addSystem(ctx context.Context, request Request) (err error) {
	var sent nixstore.Path
	if request.BuildOnTarget && request.Derivation != "" {
		if p.system, err = plannedPath(ctx, request.Store, request.System); err != nil {
			return &PayloadError{"system", err}
		}
		if p.systemDerivation, err = derivationOf(ctx, request.Store, request.Derivation, p.system); err != nil {
			return &PayloadError{"derivation", err}
		}
		// The system's files exist only once the disk has been erased, so until then its name must tell.
		if !strings.Contains(p.system.Name(), "nixos-system") {
			err := fmt.Errorf("%s is not named as a NixOS system is. %s", p.system, deploy.SystemAdvice)
			return &PayloadError{"system", err}
		}
		p.platform = p.systemDerivation.Platform
		sent = request.Derivation
	} else {
		if p.system, p.platform, err = prepareSystem(ctx, request.Store, request.System); err != nil {
			return &PayloadError{"system", err}
		}
		sent = p.system
	}
	closure, err := request.Store.Closure(ctx, sent)
	if err != nil {
		return &PayloadError{"system", err}
	}
	p.systemSize = nixstore.Size(closure)
	return nil
}

func (p *payload) addDiskScript(ctx context.Context, request Request) (err error) {
	if !request.BuildOnTarget || request.DiskScriptDerivation == "" {
		if p.diskScript, err = prepareDiskScript(ctx, request.Store, request.DiskScript); err != nil {
			return &PayloadError{"disk_script", err}
		}
		return nil
	}
	if p.diskScript, err = plannedPath(ctx, request.Store, request.DiskScript); err != nil {
		return &PayloadError{"disk_script", err}
	}
	p.diskScriptDerivation, err = derivationOf(ctx, request.Store, request.DiskScriptDerivation, p.diskScript)
	if err != nil {
		return &PayloadError{"disk_script_derivation", err}
	}
	return nil
}

// plannedPath returns the store path that a name stands for, which need not exist.
func plannedPath(ctx context.Context, store nixstore.Store, name string) (nixstore.Path, error) {
	return store.Resolve(ctx, remote.UserFile(name))
}

// derivationOf reads a derivation that must make output.
func derivationOf(
	ctx context.Context, store nixstore.Store, path, output nixstore.Path,
) (*hostbuild.Derivation, error) {
	derivation, err := hostbuild.ReadDerivation(ctx, store, path)
	if err != nil {
		return nil, err
	}
	return &derivation, derivation.CheckOutput(output)
}

func obtain(ctx context.Context, store nixstore.Store, name string) (nixstore.Path, error) {
	path, err := plannedPath(ctx, store, name)
	if err != nil {
		return "", err
	}
	return path, store.Fetch(ctx, path)
}

// prepareSystem returns the system and its platform.
func prepareSystem(ctx context.Context, store nixstore.Store, name string) (nixstore.Path, string, error) {
	path, err := obtain(ctx, store, name)
	if err != nil {
		return "", "", err
	}
	if _, err := deploy.CheckSystem(ctx, store, path, ""); err != nil {
		return "", "", err
	}
	platform, err := deploy.PlatformOf(ctx, store, path)
	return path, platform, err
}

func prepareDiskScript(ctx context.Context, store nixstore.Store, name string) (nixstore.Path, error) {
	path, err := obtain(ctx, store, name)
	if err != nil {
		return "", err
	}
	if _, err := store.ReadFile(ctx, path, ""); err != nil {
		return "", fmt.Errorf("%s is not a script (%w): build config.system.build.diskoScript", path, err)
	}
	return path, nil
}

// erasesRootDisk tells the script of nixosModules.fluence from a disko script, which names its own disks.
func (p payload) erasesRootDisk() bool { return p.diskScript.Name() == "cloudless-disk" }

// buildsOnHost reports whether the installer is to build anything.
func (p payload) buildsOnHost() bool {
	return p.systemDerivation != nil || p.diskScriptDerivation != nil
}
