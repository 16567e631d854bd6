package cloud

import (
	"context"
	"errors"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
)

// Private state says where an object was last seen.
const (
	// remoteKey marks an object that is at an endpoint on another machine, and so not in a sandbox.
	remoteKey = "remote"
	// seenWithKey holds the fingerprint of the API key, which stands in for the account where that cannot be read.
	seenWithKey = "seen_with"
)

func (r *managed) markRemote(ctx context.Context, private privateState, diags *diag.Diagnostics) {
	if r.client != nil && !r.client.Local() {
		mark(ctx, private, remoteKey, true, diags)
	}
}

func (r *managed) noteAPIKey(ctx context.Context, private privateState, diags *diag.Diagnostics) {
	if r.client != nil {
		note(ctx, private, seenWithKey, r.client.KeyFingerprint(), diags)
	}
}

// lost handles the error of a refresh, and reports whether there was one.
func (r *managed) lost(ctx context.Context, resp *resource.ReadResponse, id types.String, err error) bool {
	switch {
	case err == nil:
		r.noteAPIKey(ctx, resp.Private, &resp.Diagnostics)
	case errors.Is(err, fluence.ErrGone):
		r.drop(ctx, resp, id, err)
	case !errors.Is(err, fluence.ErrInterfacesHidden):
		r.failed(&resp.Diagnostics, "read", id, err)
	}
	return err != nil
}

// drop takes an object that is gone out of state. To a sandbox or another account's key
// everything looks gone while it goes on billing, so that is an error instead.
func (r *managed) drop(ctx context.Context, resp *resource.ReadResponse, id types.String, gone error) {
	if errors.Is(gone, fluence.ErrRemoved) {
		resp.State.RemoveResource(ctx)
		return
	}
	var owner types.String
	// Attachments have no owner, and cost nothing.
	hasOwner := !resp.State.GetAttribute(ctx, path.Root("user_id"), &owner).HasError()
	seenWith := noted(ctx, resp.Private, seenWithKey)
	// State that this provider has never refreshed names no key. Only what is billed is then worth an error.
	otherKey := seenWith != r.client.KeyFingerprint() && (seenWith != "" || r.billed)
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
	case hasOwner && (account == "" || !isSet(owner)) && otherKey:
		resp.Diagnostics.AddError("The API key may belong to another account", fmt.Sprintf(
			"The %s %s cannot be seen with this key, which has never seen it, so it may still exist in another account. "+
				"Check that the key is of the account that owns it. "+
				"If the Fluence console shows that the %[1]s is gone, remove the resource with `state rm`.",
			r.noun, id.ValueString()))
	default:
		resp.State.RemoveResource(ctx)
	}
}
