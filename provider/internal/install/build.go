package install

import (
	"context"
	"fmt"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/hostbuild"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

// The installer's own store is in memory. The disk script is built there, since it must exist before the disk does.
// The system is built in the new disk's store, and so only after the erase.

// checkSystemCanBeBuilt refuses a build of the system that is bound to fail, while the disk is still untouched.
func (j *job) checkSystemCanBeBuilt(ctx context.Context, h *host) error {
	j.logf("asking the installer's binary caches for the system's parts")
	forecast, err := hostbuild.Predict(ctx, j.request.Store, h.conn, *j.payload.systemDerivation, j.payload.system)
	if err != nil {
		return err
	}
	if forecast.CacheError != "" {
		return h.refuse("The installer cannot reach its binary cache, which a build on the host needs: %s. "+
			"Check the host's DNS and routes, or build the system elsewhere.", forecast.CacheError)
	}
	for _, derivation := range forecast.Builds {
		if err := h.checkCanBuild(derivation); err != nil {
			return err
		}
	}
	withFetched := j.payload
	withFetched.systemSize += forecast.FetchedSize
	return h.checkRoom(withFetched, "")
}

func (j *job) buildDiskScript(ctx context.Context, h *host) error {
	// Only a folder has this entry.
	const ofFolder = "."
	request := j.buildRequest(h, j.payload.diskScriptDerivation.Path, j.payload.diskScript)
	request.Files = []string{ofFolder}
	result, err := deploy.Build(ctx, j.emit, request)
	j.noteBuild(h, result)
	if err != nil {
		return &BuildError{Err: err}
	}
	if result.Has[ofFolder] {
		err := fmt.Errorf("%s is not a script: build config.system.build.diskoScript", j.payload.diskScript)
		return &PayloadError{"disk_script", err}
	}
	return nil
}

func (j *job) buildSystem(ctx context.Context, h *host) error {
	request := j.buildRequest(h, j.payload.systemDerivation.Path, j.payload.system)
	request.Root = newRoot
	result, err := deploy.BuildSystem(ctx, "", j.emit, request)
	j.noteBuild(h, result)
	if err != nil {
		return &BuildError{Erased: true, Err: err}
	}
	return nil
}

func (j *job) buildRequest(h *host, derivation, output nixstore.Path) hostbuild.Request {
	return hostbuild.Request{
		Store:      j.request.Store,
		Derivation: derivation,
		Output:     output,
		Pool:       j.request.Pool,
		Conn:       h.conn,
		Redial:     func(ctx context.Context) (*remote.Conn, error) { return j.redial(ctx, h) },
	}
}

func (j *job) noteBuild(h *host, result hostbuild.Result) {
	h.conn = result.Conn
	j.warnings = append(j.warnings, result.Warnings...)
}
