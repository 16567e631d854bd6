package cloud

import (
	"context"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
)

type addressAttachmentResource struct{ managed }

var _ plannedResource = &addressAttachmentResource{}

func newAddressAttachment() resource.Resource {
	return &addressAttachmentResource{managed{typeName: "vm_public_ip_attachment", noun: "public IP attachment"}}
}

type addressAttachmentModel struct {
	common
	VMID       idValue `tfsdk:"vm_id"`
	PublicIPID idValue `tfsdk:"public_ip_id"`
}

func (m addressAttachmentModel) holds(nic fluence.Interface) bool {
	return fluence.SameID(nic.PublicIPID, m.PublicIPID.ValueString())
}

func (r *addressAttachmentResource) Schema(
	ctx context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse,
) {
	resp.Schema = resourceSchema(ctx, schema.Schema{
		MarkdownDescription: "Gives a running VM a reserved public address, and restarts it once if Fluence asks. A " +
			"public `network_interface` block on the VM does the same, often without a restart; use one or the other.",
		Attributes: map[string]schema.Attribute{
			"id": stableText("`<vm_id>:<public_ip_id>`."),
			"vm_id": immutableID(
				requiredText("ID of the VM. A change forces a replacement.", idRule.required())),
			"public_ip_id": immutableID(
				requiredText("ID of the address. A change forces a replacement.", idRule.required())),
		},
	})
}

func (r *addressAttachmentResource) ImportState(
	ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse,
) {
	r.importIDs(ctx, req, resp, "<vm_id>:<public_ip_id>", []string{"vm_id", "public_ip_id"})
}

func (r *addressAttachmentResource) ModifyPlan(
	ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse,
) {
	var config, state addressAttachmentModel
	compare := loadForPlan(ctx, req, resp, &config, &state)
	replaced := differs[sameID](config.VMID, state.VMID) || differs[sameID](config.PublicIPID, state.PublicIPID)
	// A VM whose ID is still unknown is a new one, whose restart disturbs nobody.
	vm := orElse(state.VMID, config.VMID)
	if isSet(vm) && (!compare || (replaced && isSet(config.VMID))) {
		warnOfRestart(&resp.Diagnostics, vm.ValueString(), "Its public address changes.")
	}
	dropEmptyUpdate(req, resp)
}

func (r *addressAttachmentResource) Create(
	ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse,
) {
	var m addressAttachmentModel
	ctx, end := r.beginCreate(ctx, req, resp, &m)
	defer end()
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
	ctx, end := r.beginRead(ctx, req, resp, &m)
	defer end()
	if resp.Diagnostics.HasError() || r.client == nil {
		return
	}
	_, err := r.client.RecentInterface(ctx, m.VMID.ValueString(), m.holds)
	r.readFailed(ctx, resp, m.ID, err)
}

func (r *addressAttachmentResource) Update(
	ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse,
) {
	var plan, state addressAttachmentModel
	ctx, end := r.beginUpdate(ctx, req, resp, &plan, &state)
	defer end()
	if resp.Diagnostics.HasError() {
		return
	}
	recordUpdated(ctx, req, resp, &plan)
}

func (r *addressAttachmentResource) Delete(
	ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse,
) {
	var m addressAttachmentModel
	ctx, end := r.beginDelete(ctx, req, resp, &m)
	defer end()
	if resp.Diagnostics.HasError() {
		return
	}
	vmID := m.VMID.ValueString()
	err := r.client.ChangeVM(ctx, vmID, func(fluence.VM) error {
		return r.client.RemoveInterfaces(ctx, vmID, m.holds)
	})
	r.detached(m.ID, err, &resp.Diagnostics)
}
