//go:build linux

package systemd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

func TestMain(m *testing.M) {
	testenv.Isolate()
	os.Exit(m.Run())
}

// request asks for a system that is in the deployer's store.
func (h *host) request(system string, files ...deploy.File) deploy.Request {
	return deploy.Request{
		SSH:    remote.Config{Host: fmt.Sprintf("root@%s:%d", h.address, h.port), PrivateKeyFile: h.key.File, ConfigFile: "none"},
		Store:  nixstore.Store{Env: h.store.Env()},
		System: nixstore.Path(system),
		Files:  files,
		// A loaded machine must not cause a rollback.
		ConfirmTimeout: 2 * time.Minute,
		Progress:       func(line string) { h.t.Log(line) },
	}
}

func (h *host) attempt(request deploy.Request) (deploy.Result, error) {
	ctx, cancel := context.WithTimeout(h.t.Context(), 5*time.Minute)
	defer cancel()
	return deploy.Run(ctx, request)
}

// deploy runs a request that must succeed.
func (h *host) deploy(request deploy.Request) deploy.Result {
	h.t.Helper()
	result, err := h.attempt(request)
	if failure, ok := errors.AsType[*deploy.Failure](err); ok {
		h.t.Log(failure.Output)
	}
	testenv.Must(h.t, err)
	h.expectSystem(string(request.System))
	return result
}

// fail runs a request that must fail for one of the causes, and leave the host on its first system.
func (h *host) fail(request deploy.Request, causes ...deploy.Cause) deploy.Failure {
	h.t.Helper()
	result, err := h.attempt(request)
	failure, ok := errors.AsType[*deploy.Failure](err)
	if !ok || !slices.Contains(causes, failure.Cause) {
		h.t.Fatalf("error = %v, want a failure with a cause among %v", err, causes)
	}
	if result.Host.Running != h.first {
		h.t.Errorf("the result says that the host runs %s, want %s", result.Host.Running, h.first)
	}
	if failure.Cause != deploy.CauseRestarted && !failure.Restored {
		h.t.Errorf("the failure does not say that the host was restored: %+v", failure)
	}
	h.expectSystem(h.first)
	return *failure
}
