package cloud

import (
	"context"
	"errors"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
)

type sshKeyResource struct{ managed }

var _ plannedResource = &sshKeyResource{}

func newSSHKey() resource.Resource {
	return &sshKeyResource{managed{typeName: "ssh_key", noun: "SSH key"}}
}

type sshKeyResourceModel struct {
	common
	Name        types.String   `tfsdk:"name"`
	PublicKey   publicKeyValue `tfsdk:"public_key"`
	Algorithm   types.String   `tfsdk:"algorithm"`
	Fingerprint types.String   `tfsdk:"fingerprint"`
	UserID      types.String   `tfsdk:"user_id"`
}

func (m *sshKeyResourceModel) observe(key fluence.SSHKey) {
	m.Name = orElse(m.Name, text(key.Name))
	m.PublicKey = publicKeyValue{text(key.PublicKey)}
	m.Algorithm = text(key.Algorithm)
	m.Fingerprint = text(key.Fingerprint)
}

func (r *sshKeyResource) Schema(ctx context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema = resourceSchema(ctx, schema.Schema{
		MarkdownDescription: "A public SSH key that new VMs can install. An account holds each key once; to use one " +
			"that is there already, import it or use the data source.",
		Attributes: map[string]schema.Attribute{
			"name": requiredText("Name: "+nameFormat+" Fluence cannot rename a key, so a change is kept in state "+
				"only, and the key's ID and its VMs stay.", nil),
			"public_key": immutable[sameKey](semantic[sameKey](requiredText("The key in OpenSSH format: Ed25519, "+
				"RSA or ECDSA. Another key forces a replacement; another comment or line ending does not.",
				publicKeyRule.required()))),
			"algorithm":   stableText("The key's algorithm."),
			"fingerprint": stableText("The key's fingerprint."),
			"user_id":     userIDAttribute,
		},
	})
}

func (r *sshKeyResource) ModifyPlan(
	ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse,
) {
	var config, state sshKeyResourceModel
	compare := loadForPlan(ctx, req, resp, &config, &state)
	// This is not a validator, since keys made through older APIs have any name.
	if creating(req) && isKnown(config.Name) {
		if err := nameRule(config.Name.ValueString()); err != nil {
			resp.Diagnostics.AddAttributeError(path.Root("name"), "Invalid name", sentence(err))
		}
	}
	if compare && !config.Name.Equal(state.Name) && !differs[sameKey](config.PublicKey, state.PublicKey) {
		resp.Diagnostics.AddAttributeWarning(path.Root("name"), "The key keeps its name at Fluence",
			"Fluence cannot rename a key, and a new key would replace the VMs that use it. The new name is kept in "+
				"state only.")
	}
	dropEmptyUpdate(req, resp)
}

func (r *sshKeyResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	var m sshKeyResourceModel
	ctx, end := r.beginCreate(ctx, req, resp, &m)
	defer end()
	if resp.Diagnostics.HasError() {
		return
	}
	key, err := r.client.CreateSSHKey(ctx, m.Name.ValueString(), m.PublicKey.ValueString())
	if duplicate, ok := errors.AsType[*fluence.DuplicateKeyError](err); ok {
		help := importKeyHelp + shareKeyHelp
		if duplicate.Existing.ReadOnly() {
			help = sentence(fluence.ErrReadOnlyKey) + shareKeyHelp
		}
		resp.Diagnostics.AddAttributeError(path.Root("public_key"), "SSH key already in the account",
			sentence(err)+" "+fmt.Sprintf(help, duplicate.Existing.ID))
		return
	}
	if r.failed(&resp.Diagnostics, "create", m.Name, err) {
		return
	}
	m.ID = text(key.ID)
	m.UserID = r.userID(ctx, m.UserID)
	m.observe(key)
	recordCreated(ctx, req, resp, &m)
}

const importKeyHelp = `It was not taken over, since destroy would then delete it.

To manage it here, import it:

  import {
    to = cloudless_ssh_key.NAME
    id = %[1]q
  }`

const shareKeyHelp = `

To use it and leave it alone, replace the resource with the data source:

  data "cloudless_ssh_key" "NAME" {
    id = %[1]q
  }`

func (r *sshKeyResource) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	var m sshKeyResourceModel
	ctx, end := r.beginRead(ctx, req, resp, &m)
	defer end()
	if resp.Diagnostics.HasError() || r.client == nil {
		return
	}
	key, err := r.client.RecentSSHKey(ctx, m.ID.ValueString())
	if r.readFailed(ctx, resp, m.ID, err) {
		return
	}
	m.observe(key)
	m.UserID = r.userID(ctx, m.UserID)
	resp.Diagnostics.Append(resp.State.Set(ctx, &m)...)
}

func (r *sshKeyResource) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	var plan, state sshKeyResourceModel
	ctx, end := r.beginUpdate(ctx, req, resp, &plan, &state)
	defer end()
	if !resp.Diagnostics.HasError() {
		recordUpdated(ctx, req, resp, &plan)
	}
}

func (r *sshKeyResource) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	var m sshKeyResourceModel
	ctx, end := r.beginDelete(ctx, req, resp, &m)
	defer end()
	if resp.Diagnostics.HasError() {
		return
	}
	err := r.client.DeleteSSHKey(ctx, m.ID.ValueString())
	if errors.Is(err, fluence.ErrReadOnlyKey) {
		resp.Diagnostics.AddWarning("The SSH key "+m.Name.ValueString()+" stays in the account",
			sentence(err)+" It costs nothing, and is only removed from state.")
		return
	}
	r.failed(&resp.Diagnostics, "delete", m.Name, err)
}
