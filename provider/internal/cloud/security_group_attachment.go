package cloud

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
)

type groupAttachmentResource struct{ managed }

var _ plannedResource = &groupAttachmentResource{}

func newGroupAttachment() resource.Resource {
	return &groupAttachmentResource{managed{typeName: "security_group_attachment", noun: "security group attachment"}}
}

type groupAttachmentModel struct {
	common
	InterfaceID     idValue      `tfsdk:"network_interface_id"`
	SecurityGroupID idValue      `tfsdk:"security_group_id"`
	VMID            types.String `tfsdk:"vm_id"`
}

func (r *groupAttachmentResource) Schema(ctx context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema = resourceSchema(ctx, schema.Schema{
		MarkdownDescription: "Binds a security group to an interface of a running VM, and restarts the VM once if " +
			"Fluence asks. `security_group_id` in the VM's `network_interface` does the same from the first boot; " +
			"use one or the other.",
		Attributes: map[string]schema.Attribute{
			"id": stableText("ID of the interface."),
			"network_interface_id": immutableID(
				requiredText(
					"ID of the interface, from the VM's `network_interface_ids`. A change forces a replacement.",
					idRule.required())),
			"security_group_id": semantic[sameID](
				requiredText("ID of the group. An interface holds one. Changes in place.", idRule.required())),
			"vm_id": stableText("ID of the interface's VM."),
		},
	})
}

func (r *groupAttachmentResource) ImportState(
	ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse,
) {
	r.importIDs(ctx, req, resp, "<interface_id> or <vm_id>:<interface_id>", []string{"id"}, []string{"vm_id", "id"})
}

func (r *groupAttachmentResource) ModifyPlan(
	ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse,
) {
	var config, state groupAttachmentModel
	compare := loadForPlan(ctx, req, resp, &config, &state)
	changed := differs[sameID](config.InterfaceID, state.InterfaceID) ||
		differs[sameID](config.SecurityGroupID, state.SecurityGroupID)
	// An interface whose ID is still unknown is a new VM's, whose restart disturbs nobody.
	const cause = "Its security group changes."
	switch {
	case creating(req) && isSet(config.InterfaceID):
		warnOfRestart(&resp.Diagnostics, "with the interface "+config.InterfaceID.ValueString(), cause)
	case isSet(state.VMID) && (!compare || (changed && isSet(config.InterfaceID))):
		warnOfRestart(&resp.Diagnostics, state.VMID.ValueString(), cause)
	}
	dropEmptyUpdate(req, resp)
}

func (r *groupAttachmentResource) Create(
	ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse,
) {
	var m groupAttachmentModel
	ctx, end := r.beginCreate(ctx, req, resp, &m)
	defer end()
	if resp.Diagnostics.HasError() {
		return
	}
	m.ID = text(fluence.NormalID(m.InterfaceID.ValueString()))
	vmID, err := r.client.VMOfInterface(ctx, m.ID.ValueString())
	if err == nil {
		m.VMID = text(vmID)
		recordCreated(ctx, req, resp, &m)
		err = r.bind(ctx, m)
	}
	if fluence.Refused(err) {
		// Left in state, it would stand for whatever group the interface had before.
		resp.State.RemoveResource(ctx)
	}
	r.failed(&resp.Diagnostics, "create", m.ID, err)
}

func (r *groupAttachmentResource) bind(ctx context.Context, m groupAttachmentModel) error {
	return r.client.ChangeVM(ctx, m.VMID.ValueString(), func(vm fluence.VM) error {
		return r.client.BindSecurityGroup(ctx, vm.ID, m.ID.ValueString(), m.SecurityGroupID.ValueString())
	})
}

func (r *groupAttachmentResource) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	var m groupAttachmentModel
	ctx, end := r.beginRead(ctx, req, resp, &m)
	defer end()
	if resp.Diagnostics.HasError() || r.client == nil {
		return
	}
	if !isSet(m.VMID) {
		vmID, err := r.client.VMOfInterface(ctx, m.ID.ValueString())
		if r.readFailed(ctx, resp, m.ID, err) {
			return
		}
		m.VMID = text(vmID)
	}
	nic, err := r.client.RecentInterface(ctx, m.VMID.ValueString(), func(nic fluence.Interface) bool {
		return fluence.SameID(nic.ID, m.ID.ValueString()) && nic.SecurityGroupID != ""
	})
	if r.readFailed(ctx, resp, m.ID, err) {
		return
	}
	m.InterfaceID = idOf(nic.ID)
	m.SecurityGroupID = idOf(nic.SecurityGroupID)
	resp.Diagnostics.Append(resp.State.Set(ctx, &m)...)
}

func (r *groupAttachmentResource) Update(
	ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse,
) {
	var plan, state groupAttachmentModel
	ctx, end := r.beginUpdate(ctx, req, resp, &plan, &state)
	defer end()
	if resp.Diagnostics.HasError() {
		return
	}
	otherGroup := differs[sameID](plan.SecurityGroupID, state.SecurityGroupID)
	if otherGroup && r.failed(&resp.Diagnostics, "update", state.ID, r.bind(ctx, plan)) {
		return
	}
	recordUpdated(ctx, req, resp, &plan)
}

func (r *groupAttachmentResource) Delete(
	ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse,
) {
	var m groupAttachmentModel
	ctx, end := r.beginDelete(ctx, req, resp, &m)
	defer end()
	if resp.Diagnostics.HasError() {
		return
	}
	// A group that someone else has bound since is not ours to clear.
	err := r.client.ChangeVM(ctx, m.VMID.ValueString(), func(vm fluence.VM) error {
		return r.client.UnbindSecurityGroup(ctx, vm.ID, m.ID.ValueString(), m.SecurityGroupID.ValueString())
	})
	r.detached(m.ID, err, &resp.Diagnostics)
}
