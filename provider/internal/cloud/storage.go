package cloud

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/boolplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
)

type storageResource struct{ managed }

var (
	_ plannedResource                     = &storageResource{}
	_ resource.ResourceWithValidateConfig = &storageResource{}
)

func newStorage() resource.Resource {
	return &storageResource{managed{typeName: "storage", noun: "disk", billed: true}}
}

type storageModel struct {
	common
	imageModel
	ClusterID     idValue      `tfsdk:"cluster_id"`
	Name          types.String `tfsdk:"name"`
	StorageType   types.String `tfsdk:"storage_type"`
	VolumeGB      types.Int64  `tfsdk:"volume_gb"`
	Replicated    types.Bool   `tfsdk:"replicated"`
	AttachedTo    types.List   `tfsdk:"attached_to"`
	AttachedVMIDs types.List   `tfsdk:"attached_vm_ids"`
	Role          types.String `tfsdk:"role"`
	Status        types.String `tfsdk:"status"`
	UserID        types.String `tfsdk:"user_id"`
	CreatedAt     types.String `tfsdk:"created_at"`

	DeletionProtection types.Bool `tfsdk:"deletion_protection"`
}

func (m *storageModel) observe(ctx context.Context, client *fluence.Client, disk fluence.Storage) {
	m.observeImage(ctx, client, disk)
	m.ClusterID = idOf(disk.ClusterID)
	m.Name = text(disk.Name)
	m.Status = text(string(disk.Status))
	m.CreatedAt = text(disk.CreatedAt)
	m.StorageType = text(disk.StorageType)
	m.VolumeGB = types.Int64Value(disk.VolumeGB)
	// A disk keeps its number of copies. State from the older API, which never returned it, may be wrong,
	// and correcting that would replace the disk.
	if !isKnown(m.Replicated) {
		m.Replicated = types.BoolValue(disk.Replicated)
	}
	m.AttachedVMIDs = inPriorOrder(m.AttachedVMIDs, disk.AttachedVMIDs)
	m.AttachedTo = m.AttachedVMIDs
	m.Role = text("DATA")
	if disk.BootMode != "" || m.reference() != "" {
		m.Role = text("BOOT")
	}
}

func (r *storageResource) Schema(ctx context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema = resourceSchema(ctx, schema.Schema{
		MarkdownDescription: "A disk that outlives the VMs that use it: a boot disk if it has an image, else a data " +
			"disk. It is billed whether or not it is attached.",
		Attributes: withImageAttributes(map[string]schema.Attribute{
			"cluster_id": clusterAttribute,
			"name":       nameAttribute,
			"storage_type": immutable[identical](
				derivedText("`NVME`, the default and the only type that Fluence offers for new disks.", oneOf("NVME"))),
			"volume_gb": schema.Int64Attribute{
				MarkdownDescription: "Size in GB, at least 25 for a boot disk. It grows in place and cannot shrink.",
				Required:            true, Validators: sizeValidators(1),
			},
			"replicated": schema.BoolAttribute{
				MarkdownDescription: "Whether Fluence keeps two copies. A new disk has one unless this is `true`. A " +
					"change forces a replacement.",
				Optional: true, Computed: true, PlanModifiers: []planmodifier.Bool{
					boolplanmodifier.UseStateForUnknown(), boolplanmodifier.RequiresReplace(),
				},
			},
			"attached_vm_ids": resultTexts("IDs of the VMs that had it at the last refresh."),
			"attached_to":     resultTexts("The older name of `attached_vm_ids`."),
			"role":            stableText("`BOOT` or `DATA`."),
			"status":          statusAttribute,
			"user_id":         userIDAttribute,
			"created_at":      createdAtAttribute,

			"deletion_protection": deletionProtectionAttribute,
		}),
	})
}

func (r *storageResource) ValidateConfig(
	ctx context.Context, req resource.ValidateConfigRequest, resp *resource.ValidateConfigResponse,
) {
	var m storageModel
	resp.Diagnostics.Append(req.Config.Get(ctx, &m)...)
	if !m.namedTwice() {
		m.validate(path.Empty(), &resp.Diagnostics)
	}
}

func (r *storageResource) ModifyPlan(
	ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse,
) {
	var config, state storageModel
	switch compare := loadForPlan(ctx, req, resp, &config, &state); {
	case compare:
		r.planChange(ctx, req, resp, config, state)
	case resp.Diagnostics.HasError():
	case creating(req):
		if config.reference() != "" {
			refuseSmallBootDisk(&resp.Diagnostics, path.Root("volume_gb"), config.VolumeGB)
			config.checkCatalog(ctx, r.client, path.Empty(), &resp.Diagnostics)
			config.checkNamesAgree(ctx, r.client, imageModel{}, &resp.Diagnostics)
		}
		r.warnOfNamesakes(ctx, req, resp, r.client.StoragesNamed)
		r.planSuccession(ctx, resp, config.Name)
	default:
		r.planDeletion(ctx, resp, state.ID, state.deletion(), true)
	}
}

func (r *storageResource) planChange(
	ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse, config, state storageModel,
) {
	// The framework does not show ModifyPlan which replacements the plan modifiers have asked for.
	otherCopies := !orElse(config.Replicated, state.Replicated).Equal(state.Replicated)
	otherImage := config.differs(ctx, r.client, state.imageModel, &resp.Diagnostics)
	replaced := otherCopies || otherImage || differs[sameID](config.ClusterID, state.ClusterID) ||
		differs[identical](config.StorageType, state.StorageType)
	r.planDeletion(ctx, resp, state.ID, state.deletion().protectedBy(config.DeletionProtection), replaced)
	if otherImage {
		replaceIf(resp, true, "os_image", "image_id", "boot_mode")
		return
	}
	config.checkNamesAgree(ctx, r.client, state.imageModel, &resp.Diagnostics)
	image := config.keeping(state.imageModel)
	setPlanned(ctx, resp, "os_image", image.OSImage)
	setPlanned(ctx, resp, "image_id", image.ImageID)
	setPlanned(ctx, resp, "boot_mode", image.BootMode)

	if !replaced && !config.VolumeGB.Equal(state.VolumeGB) {
		refuseShrink(&resp.Diagnostics, path.Root("volume_gb"), config.VolumeGB, state.VolumeGB)
		for _, vm := range textsOf(state.AttachedVMIDs) {
			warnOfRestart(&resp.Diagnostics, vm, "Its disk "+state.Name.ValueString()+" grows.")
		}
	}
	dropEmptyUpdate(req, resp)
}

func (r *storageResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	var m storageModel
	ctx, end := r.beginCreate(ctx, req, resp, &m)
	defer end()
	if resp.Diagnostics.HasError() {
		return
	}
	source, err := m.source(ctx, r.client)
	if r.failed(&resp.Diagnostics, "find the image of", m.Name, err) {
		return
	}
	disk, err := r.client.CreateStorage(ctx, fluence.StorageSpec{
		ClusterID: m.ClusterID.ValueString(), Name: m.Name.ValueString(), StorageType: "NVME",
		VolumeGB: m.VolumeGB.ValueInt64(), Replicated: m.Replicated.ValueBool(), Source: source,
	})
	if r.failed(&resp.Diagnostics, "create", m.Name, err) {
		return
	}
	m.ID = text(disk.ID)
	recordCreated(ctx, req, resp, &m)

	if disk, err = r.client.AwaitStorage(ctx, disk.ID); r.failed(&resp.Diagnostics, "create", m.Name, err) {
		unprotect(ctx, resp)
		return
	}
	m.observe(ctx, r.client, disk)
	m.UserID = r.userID(ctx, m.UserID)
	recordCreated(ctx, req, resp, &m)
}

func (r *storageResource) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	var m storageModel
	ctx, end := r.beginRead(ctx, req, resp, &m)
	defer end()
	if resp.Diagnostics.HasError() || r.client == nil {
		return
	}
	disk, err := r.client.RecentStorage(ctx, m.ID.ValueString())
	if r.readFailed(ctx, resp, m.ID, err) {
		return
	}
	m.observe(ctx, r.client, disk)
	m.UserID = r.userID(ctx, m.UserID)
	r.expectPlan(m.ID, m.deletion())
	r.warnOfStatus(disk.Object, &resp.Diagnostics)
	resp.Diagnostics.Append(resp.State.Set(ctx, &m)...)
}

func (r *storageResource) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	var plan, state storageModel
	ctx, end := r.beginUpdate(ctx, req, resp, &plan, &state)
	defer end()
	if resp.Diagnostics.HasError() {
		return
	}
	id := state.ID.ValueString()
	if !plan.Name.Equal(state.Name) {
		err := r.client.RenameStorage(ctx, id, plan.Name.ValueString())
		if r.failed(&resp.Diagnostics, "rename", state.Name, err) {
			return
		}
	}
	if !plan.VolumeGB.Equal(state.VolumeGB) {
		err := r.client.GrowAttachedStorage(ctx, id, plan.VolumeGB.ValueInt64())
		if r.failed(&resp.Diagnostics, "grow", plan.Name, err) {
			return
		}
	}
	recordUpdated(ctx, req, resp, &state)
}

func (r *storageResource) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	var m storageModel
	ctx, end := r.beginDelete(ctx, req, resp, &m)
	defer end()
	if resp.Diagnostics.HasError() || r.refuseIfProtected(m.deletion(), &resp.Diagnostics) {
		return
	}
	r.deleteInUse(ctx, m.ID, m.Name, r.client.ReleaseStorage, r.client.DeleteStorage, &resp.Diagnostics)
}
