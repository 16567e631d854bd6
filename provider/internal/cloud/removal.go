package cloud

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
)

// remoteKey marks, in private state, an object that is at an endpoint on another machine, and so not in a sandbox.
const remoteKey = "remote"

func (r *managed) markRemote(ctx context.Context, private privateState, diags *diag.Diagnostics) {
	if r.client != nil && !r.client.Local() {
		mark(ctx, private, remoteKey, true, diags)
	}
}

// lost handles the error of a refresh, and reports whether there was one.
func (r *managed) lost(ctx context.Context, resp *resource.ReadResponse, id types.String, err error) bool {
	switch {
	case errors.Is(err, fluence.ErrGone):
		r.drop(ctx, resp, id)
	case !errors.Is(err, fluence.ErrInterfacesHidden):
		r.failed(&resp.Diagnostics, "read", id, err)
	}
	return err != nil
}

// drop takes an object that is gone out of state. To a sandbox or another account's key
// everything looks gone while it goes on billing, so that is an error instead.
func (r *managed) drop(ctx context.Context, resp *resource.ReadResponse, id types.String) {
	var owner types.String
	_ = resp.State.GetAttribute(ctx, path.Root("user_id"), &owner) // attachments have none
	account, err := r.client.AccountID(ctx)
	switch {
	case r.client.Local() && marked(ctx, resp.Private, remoteKey):
		resp.Diagnostics.AddError("This state is not a sandbox's", fmt.Sprintf(
			"The %s %s is at Fluence, but the endpoint is on this machine, where it cannot be seen. "+
				"Run the sandbox in a copy of the configuration that has no state, or remove the resource with `state rm` if you mean to forget it.",
			r.noun, id.ValueString()))
	case r.failed(&resp.Diagnostics, "read", id, err):
	case account != "" && differs(owner, text(account), fluence.SameID):
		resp.Diagnostics.AddError("The API key belongs to another account", fmt.Sprintf(
			"The %s %s is in the account %s, but the key is for %s, where it cannot be seen. "+
				"Use a key of the first account, or remove the resource with `state rm` if you mean to forget it.",
			r.noun, id.ValueString(), owner.ValueString(), account))
	default:
		resp.State.RemoveResource(ctx)
	}
}

// detached handles the error of deleting an attachment. A VM that is not running cannot be changed, which must not block its destroy.
func (r *managed) detached(id types.String, err error, diags *diag.Diagnostics) {
	if stopped, ok := errors.AsType[*fluence.StatusError](err); ok && (stopped.Status.Halted() || stopped.Status == fluence.Unknown) {
		diags.AddWarning(fmt.Sprintf("The %s %s was left as it is", r.noun, id.ValueString()),
			sentence(err)+" If you are keeping the VM, undo the attachment in the Fluence console once it runs again.")
	}
	r.failed(diags, "delete", id, fluence.IgnoreStopped(err))
}

// deleteInUse deletes an object that running VMs may still hold. Terraform destroys
// an object before it updates the VM that stops using it, so it must be taken from the VM here.
func (r *managed) deleteInUse(ctx context.Context, id, name types.String,
	release func(context.Context, string) ([]string, error), remove func(context.Context, string) error, diags *diag.Diagnostics,
) {
	vms, err := release(ctx, id.ValueString())
	if len(vms) > 0 {
		diags.AddWarning(fmt.Sprintf("The %s %s was in use", r.noun, name.ValueString()),
			"It was taken from these running VMs, so that it could be deleted: "+strings.Join(vms, ", ")+".")
	}
	if !r.failed(diags, "detach", name, fluence.IgnoreGone(err)) {
		r.failed(diags, "delete", name, remove(ctx, id.ValueString()))
	}
}
