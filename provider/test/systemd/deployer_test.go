//go:build linux

package systemd

import (
	"context"
	"errors"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy/hostjob"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/target"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

func TestMain(m *testing.M) {
	testenv.Isolate()
	os.Exit(m.Run())
}

// A deployCall is a request, and who hears of its progress in words.
type deployCall struct {
	deploy.Request
	Progress func(line string)
}

// request asks for a system that is in the deployer's store.
func (h *host) request(system string, files ...deploy.File) deployCall {
	return deployCall{
		Request: deploy.Request{
			Store:  nixstore.Store{Env: h.store.Env()},
			System: nixstore.Path(system),
			Files:  files,
			// A loaded machine must not cause a rollback.
			ConfirmTimeout: 2 * time.Minute,
		},
		Progress: func(line string) { h.t.Log(line) },
	}
}

func (h *host) attempt(request deployCall) (deploy.Outcome, error) {
	ctx, cancel := context.WithTimeout(h.t.Context(), 5*time.Minute)
	defer cancel()
	machine := target.Target{
		Host: "root@127.0.0.1",
		SSH: target.Settings{
			PrivateKeyFile: h.key.File, ConfigFile: "none",
			Options: []string{"ProxyCommand=nsenter --net=" + h.network + " busybox nc %h %p"},
		},
	}
	opened, err := deploy.Open(ctx, machine.Routes(nil, nil), func(event deploy.Event) {
		request.Progress(event.String())
	})
	if err != nil {
		return deploy.Outcome{}, err
	}
	defer opened.Close()
	return opened.Deploy(ctx, request.Request)
}

// deploy runs a request that must succeed.
func (h *host) deploy(request deployCall) deploy.Outcome {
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
func (h *host) fail(request deployCall, causes ...hostjob.Cause) deploy.Failure {
	h.t.Helper()
	result, err := h.attempt(request)
	failure, ok := errors.AsType[*deploy.Failure](err)
	if !ok || !slices.Contains(causes, failure.Cause) {
		h.t.Fatalf("error = %v, want a failure with a cause among %v", err, causes)
	}
	if result.Status.Running != h.first {
		h.t.Errorf("the outcome says that the host runs %s, want %s", result.Status.Running, h.first)
	}
	if result.Ending != deploy.Restarted && result.Ending != deploy.RolledBack {
		h.t.Errorf("the outcome does not say that the host was restored: %+v, %+v", result, failure)
	}
	h.expectSystem(h.first)
	return *failure
}
