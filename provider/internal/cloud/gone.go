package cloud

import (
	"context"
	"errors"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
)

// readFailed handles the outcome of a refresh's request, and reports whether it was an error.
func (r *managed) readFailed(ctx context.Context, resp *resource.ReadResponse, id types.String, err error) bool {
	switch {
	case err == nil:
		r.recordSighting(ctx, resp.Private, &resp.Diagnostics)
	case errors.Is(err, fluence.ErrGone):
		r.removeGone(ctx, resp, id, err)
	case !errors.Is(err, fluence.ErrInterfacesHidden):
		r.failed(&resp.Diagnostics, "read", id, err)
	}
	return err != nil
}

// removeGone takes an object that is gone out of state. To a sandbox or another account's key
// everything looks gone while it goes on billing, so that is an error instead.
func (r *managed) removeGone(ctx context.Context, resp *resource.ReadResponse, id types.String, gone error) {
	if errors.Is(gone, fluence.ErrRemoved) {
		resp.State.RemoveResource(ctx)
		return
	}
	private := loadPrivate(ctx, resp.Private, &resp.Diagnostics)
	var owner types.String
	// Attachments have no owner, and cost nothing.
	hasOwner := !resp.State.GetAttribute(ctx, path.Root("user_id"), &owner).HasError()
	account, err := r.client.AccountID(ctx)
	accountsKnown := account != "" && isSet(owner)
	// State that this provider has never refreshed names no key. Only what is billed is then worth an error.
	otherKey := private.SeenWith != r.client.KeyFingerprint() && (private.SeenWith != "" || r.billed)
	switch {
	case r.client.Local() && private.Remote:
		resp.Diagnostics.AddError("This state is not a sandbox's", fmt.Sprintf(
			"The %s %s is at Fluence, but the endpoint is on this machine, where it cannot be seen. Run the sandbox "+
				"in a copy of the configuration that has no state, or remove the resource with `state rm` if you "+
				"mean to forget it.",
			r.noun, id.ValueString()))
	case r.failed(&resp.Diagnostics, "read", id, err):
	case accountsKnown && !fluence.SameID(owner.ValueString(), account):
		resp.Diagnostics.AddError("The API key belongs to another account", fmt.Sprintf(
			"The %s %s is in the account %s, but the key is for %s, where it cannot be seen. Use a key of the first "+
				"account, or remove the resource with `state rm` if you mean to forget it.",
			r.noun, id.ValueString(), owner.ValueString(), account))
	case hasOwner && !accountsKnown && otherKey:
		resp.Diagnostics.AddError("The API key may belong to another account", fmt.Sprintf(
			"The %s %s cannot be seen with this key, which has never seen it, so it may still exist in another "+
				"account. Check that the key is of the account that owns it. If the Fluence console shows that the "+
				"%[1]s is gone, remove the resource with `state rm`.",
			r.noun, id.ValueString()))
	default:
		resp.State.RemoveResource(ctx)
	}
}
