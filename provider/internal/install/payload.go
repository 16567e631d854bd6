package install

import (
	"context"
	"fmt"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

// A Payload is a system and a disk script that are in the local store.
type Payload struct {
	system, diskScript nixstore.Path
	// platform is such as x86_64-linux, or empty if the system does not say.
	platform string
	// systemSize is that of the system's closure, in bytes.
	systemSize int64
}

// Check gives the *PayloadError that Run would for the request's system and disk script. It needs no host.
func Check(ctx context.Context, request Request) error {
	_, err := Prepare(ctx, request.Store, request.System, request.DiskScript)
	return err
}

// Prepare checks both paths, and fetches them from the deployer's caches if need be.
func Prepare(ctx context.Context, store nixstore.Store, system, diskScript string) (Payload, error) {
	var p Payload
	var err error
	if p.system, p.platform, err = prepareSystem(ctx, store, system); err != nil {
		return Payload{}, &PayloadError{"system", err}
	}
	closure, err := store.Closure(ctx, p.system)
	if err != nil {
		return Payload{}, &PayloadError{"system", err}
	}
	p.systemSize = nixstore.Size(closure)
	if p.diskScript, err = prepareDiskScript(ctx, store, diskScript); err != nil {
		return Payload{}, &PayloadError{"disk_script", err}
	}
	return p, nil
}

func obtain(ctx context.Context, store nixstore.Store, name string) (nixstore.Path, error) {
	path, err := store.Resolve(ctx, remote.UserFile(name))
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
func (p Payload) erasesRootDisk() bool { return p.diskScript.Name() == "cloudless-disk" }
