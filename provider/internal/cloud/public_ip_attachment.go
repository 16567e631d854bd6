package cloud

import (
	"context"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
)

type addressAttachmentResource struct{ managed }

var _ plannedResource = &addressAttachmentResource{}

func newAddressAttachment() resource.Resource {
	return &addressAttachmentResource{managed{typeName: "vm_public_ip_attachment", noun: "public IP attachment"}}
}

type addressAttachmentModel struct {
	common
	VMID       types.String `tfsdk:"vm_id"`
	PublicIPID types.String `tfsdk:"public_ip_id"`
}

func (m addressAttachmentModel) holds(nic fluence.Interface) bool {
	return fluence.SameID(nic.PublicIPID, m.PublicIPID.ValueString())
}

func (r *addressAttachmentResource) Schema(ctx context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema = resourceSchema(ctx, schema.Schema{
		MarkdownDescription: "Gives a running VM a reserved public address, and restarts it once if Fluence asks. A public `network_interface` block on the VM does the same, often without a restart; use one or the other.",
		Attributes: map[string]schema.Attribute{
			"id":           constant("`<vm_id>:<public_ip_id>`."),
			"vm_id":        requiredText("ID of the VM. A change forces a replacement.", idRule.required()),
			"public_ip_id": requiredText("ID of the address. A change forces a replacement.", idRule.required()),
		},
	})
}

func (r *addressAttachmentResource) ImportState(ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse) {
	r.importIDs(ctx, req, resp, "<vm_id>:<public_ip_id>", []string{"vm_id", "public_ip_id"})
}

func (r *addressAttachmentResource) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	var config, state addressAttachmentModel
	if !planning(ctx, req, resp, &config, &state) {
		warnOfAttachment(ctx, req, resp, config.VMID, "Its public address changes.")
		return
	}
	var c change
	c.replaceIf(differs(config.VMID, state.VMID, fluence.SameID), "vm_id")
	c.replaceIf(differs(config.PublicIPID, state.PublicIPID, fluence.SameID), "public_ip_id")
	if len(c.replace) > 0 && isSet(config.VMID) {
		warnOfRestart(&resp.Diagnostics, state.VMID.ValueString(), "Its public address changes.")
	}
	c.conclude(ctx, req, resp, &config, &state)
}

// warnOfAttachment warns when an attachment is made or destroyed on a VM that is already running.
func warnOfAttachment(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse, vm types.String, cause string) {
	if !req.State.Raw.IsNull() {
		resp.Diagnostics.Append(req.State.GetAttribute(ctx, path.Root("vm_id"), &vm)...)
	}
	if isSet(vm) {
		warnOfRestart(&resp.Diagnostics, vm.ValueString(), cause)
	}
}

func (r *addressAttachmentResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	var m addressAttachmentModel
	ctx, cancel := r.beginCreate(ctx, req, resp, &m)
	defer cancel()
	if resp.Diagnostics.HasError() {
		return
	}
	vmID, ipID := fluence.NormalID(m.VMID.ValueString()), fluence.NormalID(m.PublicIPID.ValueString())
	m.ID = text(vmID + ":" + ipID)
	err := r.client.ChangeVM(ctx, vmID, func(fluence.VM) error {
		nics, err := r.client.Interfaces(ctx, vmID)
		if err != nil {
			return err
		}
		recordCreated(ctx, req, resp, &m)
		if !slices.ContainsFunc(nics, m.holds) {
			_, err = r.client.AddInterface(ctx, vmID, fluence.InterfaceSpec{Kind: fluence.Public, PublicIPID: ipID})
		}
		return err
	})
	r.failed(&resp.Diagnostics, "create", m.ID, err)
}

func (r *addressAttachmentResource) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	var m addressAttachmentModel
	ctx, cancel := r.beginRead(ctx, req, resp, &m)
	defer cancel()
	if resp.Diagnostics.HasError() || r.client == nil {
		return
	}
	_, err := r.client.RecentInterface(ctx, m.VMID.ValueString(), m.holds)
	r.lost(ctx, resp, m.ID, err)
}

func (r *addressAttachmentResource) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	var plan, state addressAttachmentModel
	ctx, cancel := r.beginUpdate(ctx, req, resp, &plan, &state)
	defer cancel()
	if resp.Diagnostics.HasError() {
		return
	}
	recordUpdated(ctx, req, resp, &plan)
}

func (r *addressAttachmentResource) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	var m addressAttachmentModel
	ctx, cancel := r.beginDelete(ctx, req, resp, &m)
	defer cancel()
	if resp.Diagnostics.HasError() {
		return
	}
	vmID := m.VMID.ValueString()
	err := r.client.ChangeVM(ctx, vmID, func(fluence.VM) error {
		return r.client.RemoveInterfaces(ctx, vmID, m.holds)
	})
	r.detached(m.ID, err, &resp.Diagnostics)
}
