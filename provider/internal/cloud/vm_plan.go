package cloud

import (
	"context"
	"fmt"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
)

// nameCheckTimeout bounds a look-up that only feeds a warning.
const nameCheckTimeout = 15 * time.Second

func (r *vmResource) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	var config, state vmModel
	switch compare := planning(ctx, req, resp, &config, &state); {
	case compare:
		r.planChange(ctx, req, resp, config, state)
	case resp.Diagnostics.HasError():
	case creating(req):
		r.planCreation(ctx, resp, config)
	case !req.State.Raw.IsNull():
		resp.Diagnostics.Append(req.State.Get(ctx, &state)...)
		warnOfKept(state, &resp.Diagnostics)
	}
}

func (r *vmResource) planCreation(ctx context.Context, resp *resource.ModifyPlanResponse, config vmModel) {
	noteBorrowed(ctx, resp.Private, config, &resp.Diagnostics)
	if config.BootDisk.inline() {
		at := path.Root("boot_disk")
		refuseSmallBootDisk(&resp.Diagnostics, at.AtName("volume_gb"), config.BootDisk.VolumeGB)
		config.BootDisk.checkCatalog(ctx, r.client, at, &resp.Diagnostics)
	}
	for i, block := range config.Interfaces {
		resp.Diagnostics.Append(resp.Plan.SetAttribute(ctx, path.Root("network_interface").AtListIndex(i), newInterface(block))...)
	}
	if r.client == nil || !isSet(config.Name) || resp.Diagnostics.HasError() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, nameCheckTimeout)
	defer cancel()
	namesakes, _ := r.client.VMsNamed(ctx, config.Name.ValueString())
	for _, vm := range namesakes {
		if _, managed := r.account.refreshed.Load(vm.ID); !managed {
			resp.Diagnostics.AddAttributeWarning(path.Root("name"), "A VM named "+vm.Name+" already exists", fmt.Sprintf(
				"The account has the VM %s with this name (status %s, created %s), and this plan makes another. "+
					"If a killed run left it behind, it is still billed: import it, or terminate it and delete its disks and address in the Fluence console.",
				vm.ID, vm.Status, vm.CreatedAt))
		}
	}
}

func (r *vmResource) planChange(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse, config, state vmModel) {
	imported := marked(ctx, req.Private, importedKey)
	_, later := knownBlocks(req.Config)
	network := planNetwork(config.Interfaces, state.Interfaces, imported)
	if _, ok := later["network_interface"]; ok {
		network = networkPlan{public: true, joins: true, leaves: true}
	}

	var c change
	c.replaceIf(differs(config.ClusterID, state.ClusterID, fluence.SameID), "cluster_id")
	c.replaceIf(differs(config.ConfigurationID, state.ConfigurationID, fluence.SameID), "configuration_id")
	c.replaceIf(idsDiffer(config.SSHKeyIDs, state.SSHKeyIDs), "ssh_key_ids")
	c.replaceIf(cloudInitDiffers(config, state, imported), "cloud_init")
	c.replaceIf(r.bootDiskDiffers(ctx, config.BootDisk, state, imported, &resp.Diagnostics), "boot_disk")
	c.replaceIf(network.static, "network_interface")
	c.replaceIf(state.status() == fluence.Failed || state.status() == fluence.Draft || state.status().Ending(), "status")

	plan := plannedVM(config, state, network)
	restarts := hardwareChanges(config, state, network) || marked(ctx, req.Private, restartOwedKey)
	c.updateIf(restarts || !config.Name.Equal(state.Name) || renamesBootDisk(config, state))
	c.updateIf(!config.AdoptInline.Equal(state.AdoptInline))
	c.updateIf(idsDiffer(plan.OwnedStorageIDs, textList(state.owned().StorageIDs)) || idsDiffer(plan.OwnedPublicIPIDs, state.OwnedPublicIPIDs))
	if len(c.replace) > 0 {
		warnOfKept(state, &resp.Diagnostics)
	} else {
		if config.BootDisk.inline() && state.BootDisk != nil {
			refuseShrink(&resp.Diagnostics, path.Root("boot_disk").AtName("volume_gb"), config.BootDisk.VolumeGB, state.BootDisk.VolumeGB)
		}
		if restarts {
			warnOfRestart(&resp.Diagnostics, state.Name.ValueString(), "Its disks or interfaces change.")
		}
		if network.unmanaged {
			resp.Diagnostics.AddWarning("VM "+state.Name.ValueString()+" has interfaces or groups that its blocks leave out",
				"It was imported, so they are left alone: an attachment resource may own them. To have them removed, "+
					"first write a block for each and apply with adopt_inline set to true or false, then remove the block.")
		}
	}
	setPlan(ctx, req, resp, &plan)
	c.conclude(ctx, req, resp, &config, &state)
}

func cloudInitDiffers(config, state vmModel, imported bool) bool {
	// The API never returns user data, so after an import there is nothing to compare with.
	if imported && state.HasCloudInit.ValueBool() {
		return false
	}
	return config.CloudInit.IsUnknown() || config.CloudInit.ValueString() != state.CloudInit.ValueString()
}

func (r *vmResource) bootDiskDiffers(ctx context.Context, want *bootDiskModel, state vmModel, imported bool, diags *diag.Diagnostics) bool {
	switch have := state.BootDisk; {
	case want == nil:
		return true
	case !want.inline():
		return differs(want.StorageID, state.BootDiskID, fluence.SameID)
	case have == nil:
		return false
	case !imported && !have.inline():
		return true
	case !imported && (want.Replicated.IsUnknown() || !want.Replicated.IsNull() && want.Replicated.ValueBool() != have.Replicated.ValueBool()):
		return true
	case imported && have.anonymous():
		return false
	default:
		return want.differs(ctx, r.client, have.imageModel, diags)
	}
}

func growsBootDisk(config, state vmModel) bool {
	return config.BootDisk.inline() && state.BootDisk != nil && !config.BootDisk.VolumeGB.Equal(state.BootDisk.VolumeGB)
}

func renamesBootDisk(config, state vmModel) bool {
	return config.BootDisk.inline() && state.BootDisk != nil && differs(config.BootDisk.Name, state.BootDisk.Name, identical)
}

// hardwareChanges reports whether an update may need a restart.
func hardwareChanges(config, state vmModel, network networkPlan) bool {
	return network.changes() || growsBootDisk(config, state) || idsDiffer(config.DataDiskIDs, state.DataDiskIDs)
}

// plannedVM is the plan of an update: the configuration, and every result that the update cannot change.
func plannedVM(config, state vmModel, network networkPlan) vmModel {
	plan, unknown := state, types.StringUnknown()
	plan.Timeouts, plan.Name, plan.AdoptInline = config.Timeouts, config.Name, config.AdoptInline
	plan.ClusterID, plan.ConfigurationID, plan.CloudInit = config.ClusterID, config.ConfigurationID, config.CloudInit
	plan.SSHKeyIDs, plan.DataDiskIDs = orElse(config.SSHKeyIDs, state.SSHKeyIDs), orElse(config.DataDiskIDs, state.DataDiskIDs)
	plan.Status, plan.UpdatedAt, plan.RestartRequired = unknown, unknown, types.BoolUnknown()
	plan.Interfaces, plan.BootDisk = network.blocks, config.BootDisk
	if config.BootDisk != nil && state.BootDisk != nil {
		plan.BootDisk = new(*config.BootDisk)
		plan.BootDisk.ImageID = orElse(config.BootDisk.ImageID, state.BootDisk.ImageID)
		plan.BootDisk.BootMode = orElse(config.BootDisk.BootMode, state.BootDisk.BootMode)
	}
	plan.setOwned(ownedAfter(config, state))
	if network.rewires() {
		plan.InterfaceIDs = unknownTexts()
	}
	if network.public {
		plan.PublicIPID, plan.PublicIPAddress, plan.OwnedPublicIPIDs = unknown, unknown, unknownTexts()
	}
	if network.joins || network.leaves {
		plan.SubnetIDs = unknownTexts()
	}
	if network.leaves || network.joins && state.PrivateIPAddress.IsNull() {
		plan.PrivateIPAddress = unknown
	}
	return plan
}
