package nixos

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

const defaultReadTimeout = 10 * time.Second

// Read never fails because of a host: an error here would block destroy while the bill runs.
func (r *deploymentResource) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	var state deploymentModel
	if resp.Diagnostics.Append(req.State.Get(ctx, &state)...); resp.Diagnostics.HasError() {
		return
	}
	remembered := loadMemory(ctx, req.Private)
	files, _ := state.files(ctx)
	name := state.Host.ValueString()

	host, hostKey, err := r.inspect(ctx, state, files)
	importing := state.System.IsNull()
	switch {
	case err != nil && importing:
		summary, detail := describeDeployError(err)
		resp.Diagnostics.AddError(summary, detail+"\n\nAn import cannot see the resource's ssh argument. "+
			"Put the user and port in the ID, and the key in ssh-agent or the provider's ssh argument.")
		return
	case errors.Is(err, errSSHUnknown):
	case err != nil:
		summary, detail := describeDeployError(err)
		resp.Diagnostics.AddWarning(summary, fmt.Sprintf("%s was not refreshed, so the plan relies on its last known state.\n\n%s", name, detail))
	case importing && host.Running == "":
		resp.Diagnostics.AddError("Nothing to import", name+" runs no NixOS system: it has no /run/current-system. Apply the deployment instead.")
		return
	default:
		state.observe(host, state.action(), hostKey)
		remembered.Unsettled = host.Busy || host.Interrupted
		if host.Busy {
			resp.Diagnostics.AddWarning("A deployment is under way",
				name+" is in the middle of a deployment, which may yet be rolled back. An apply waits for its end.")
		}
	}
	if importing {
		state.System, state.SystemPath = types.StringValue(host.Running), types.StringValue(host.Running)
	}

	state.Files = conditions(files, func(file managedFile) string { return file.condition(remembered.Seals[file.Path], host) })
	link, _ := r.resolve(ctx, state.System)
	remembered.Link = string(link)
	resp.Diagnostics.Append(resp.State.Set(ctx, state)...)
	resp.Diagnostics.Append(remembered.save(ctx, resp.Private)...)
}

// inspect costs one connection and one command.
func (r *deploymentResource) inspect(ctx context.Context, state deploymentModel, files []managedFile) (host *deploy.Status, hostKey string, err error) {
	config, err := r.defaults.remoteConfig(ctx, state.sshTarget(state.HostKey.ValueString()))
	if err != nil {
		return nil, "", err
	}
	question := deploy.Question{ContentsOf: state.action()}
	if !state.Packages.IsNull() {
		question.Known = state.system(state.action())
	}
	for _, file := range files {
		question.Files = append(question.Files, file.File)
	}

	limit, _ := state.Timeouts.Read(unlogged, defaultReadTimeout)
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	conn, err := remote.Dial(ctx, config)
	if err != nil {
		return nil, "", err
	}
	defer conn.Close()
	host, err = deploy.Inspect(ctx, conn, question)
	return host, conn.HostKey(), err
}
