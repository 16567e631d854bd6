package cloud

import (
	"context"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework-validators/listvalidator"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/listplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
)

func (r *vmResource) Schema(ctx context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	cloudInit := optionalText("User data for the first boot, at most 16 KiB. It is kept in state, so put no lasting "+
		"secret in it. A change forces a replacement.", cloudInitRule.required())
	cloudInit.Sensitive = true
	const otherKeys = "Another set of keys forces a replacement."
	resp.Schema = resourceSchema(ctx, schema.Schema{
		MarkdownDescription: "A virtual machine. Destroying it also deletes the boot disk and the address that it " +
			"made, and nothing else.",
		Attributes: map[string]schema.Attribute{
			"cluster_id": clusterAttribute,
			"name":       nameAttribute,
			"configuration_id": semantic[sameID](requiredText(
				"ID of the size. A change forces a replacement, or a relaunch with `keep_boot_disk`.",
				idRule.required())),
			"keep_boot_disk": schema.BoolAttribute{
				MarkdownDescription: "`true` relaunches the VM instead of replacing it, for another size or " +
					"`static_ips`, and if it has failed or was terminated: a new VM boots the same disk, at the same " +
					"addresses. It is not kept in state, so setting it changes nothing by itself.",
				Optional: true, WriteOnly: true,
			},
			"first_id": stableText("The `id` before any relaunch, for `instance_id` of `cloudless_nixos_install`."),
			"instance_id": stableText("For `instance_id` of `cloudless_nixos_deployment`: the `id`, and after a " +
				"relaunch `FIRST_ID" + fluence.RelaunchedAs + "ID`, with which the host key stays pinned."),
			"ssh_key_ids": schema.ListAttribute{
				MarkdownDescription: "IDs of the keys to install, in any order. A new VM gets none without it. " +
					otherKeys,
				ElementType: types.StringType, Optional: true, Computed: true, Validators: idRule.each(),
				PlanModifiers: []planmodifier.List{
					listplanmodifier.UseStateForUnknown(),
					listplanmodifier.RequiresReplaceIf(otherIDs, otherKeys, otherKeys),
				},
			},
			"data_disk_ids": schema.ListAttribute{
				MarkdownDescription: "IDs of data disks, in any order. Changes in place. Leaving it out keeps the " +
					"disks that are attached; `[]` detaches them.",
				ElementType: types.StringType, Optional: true, Computed: true,
				Validators:    append(idRule.each(), listvalidator.UniqueValues()),
				PlanModifiers: []planmodifier.List{listplanmodifier.UseStateForUnknown()},
			},
			"cloud_init": cloudInit,
			"adopt_inline": schema.BoolAttribute{
				MarkdownDescription: "For an imported VM: treat the boot disk and the address that this " +
					"configuration describes without an ID as made by the VM, so that destroy deletes them.",
				Optional: true,
			},
			"public_ip_address": stableText("The public address, or null."),
			"private_ip_address": stableText(
				"The address of the first private interface, IPv4 if it has one, or null."),
			"public_ip_id": stableText("ID of the public address, or null."),
			"boot_disk_id": stableText("ID of the boot disk."),
			"subnet_ids":   stableTexts("IDs of the subnets that the VM is in."),
			"network_interface_ids": stableTexts(
				"IDs of all interfaces. Private ones come first, and later ones are appended."),
			"owned_storage_ids":   resultTexts("IDs of the disks that destroy deletes with the VM."),
			"owned_public_ip_ids": resultTexts("IDs of the addresses that destroy deletes with the VM."),
			"imported": stableBool(
				"Whether the VM came into state by an import, and so may hold data of its own."),
			"has_cloud_init": stableBool("Whether the VM was given user data."),
			"restart_required": schema.BoolAttribute{
				MarkdownDescription: "Whether a change waits for a restart.", Computed: true,
			},
			"status":     resultText("Status at the last refresh, such as `launched`, `suspended` or `failed`."),
			"user_id":    userIDAttribute,
			"created_at": createdAtAttribute,
			"updated_at": resultText("Time of the last change, in RFC 3339."),
		},
		Blocks: map[string]schema.Block{"boot_disk": bootDiskBlock(), "network_interface": interfaceBlock()},
	})
}

func otherIDs(_ context.Context, req planmodifier.ListRequest, resp *listplanmodifier.RequiresReplaceIfFuncResponse) {
	resp.RequiresReplace = idsDiffer(req.ConfigValue, req.StateValue)
}

func bootDiskBlock() schema.SingleNestedBlock {
	return schema.SingleNestedBlock{
		MarkdownDescription: "Required. Either `storage_id`, or `volume_gb` and an image for a disk that is made " +
			"and deleted with the VM.",
		Attributes: withImageAttributes(map[string]schema.Attribute{
			"storage_id": plannedText("ID of an existing boot disk, which outlives the VM. With it, the other "+
				"arguments are ignored. Another disk forces a replacement.", idRule.optional()),
			"name":         plannedText("Name of the new disk: "+nameFormat+" Changes in place.", nameRule.optional()),
			"storage_type": plannedText("`NVME`, the only type that Fluence offers.", oneOf("NVME")),
			"volume_gb": schema.Int64Attribute{
				MarkdownDescription: "Size in GB, at least 25. It grows in place and cannot shrink.",
				Optional:            true, Computed: true, Validators: sizeValidators(1),
			},
			"replicated": schema.BoolAttribute{
				MarkdownDescription: "Whether Fluence keeps two copies. A change forces a replacement.",
				Optional:            true, Computed: true,
			},
		}),
	}
}

func interfaceBlock() schema.ListNestedBlock {
	return schema.ListNestedBlock{
		MarkdownDescription: "The VM's interfaces: at most one public, and one for each subnet. Without any, the VM " +
			"has one private interface in the default subnet. They change in place, with one restart if Fluence asks.",
		Validators: []validator.List{listvalidator.SizeAtMost(16)},
		NestedObject: schema.NestedBlockObject{Attributes: map[string]schema.Attribute{
			"type":              requiredText("`private` or `public`.", oneOf(fluence.Private, fluence.Public)),
			"security_group_id": optionalText("ID of the interface's security group.", idRule.optional()),
			"subnet_id": plannedText("For a private interface: ID of its subnet. One block may leave it out to join "+
				"the cluster's default subnet.", idRule.optional()),
			"public_ip_id": plannedText("For a public interface: ID of a reserved address. Without it, an address "+
				"is made and deleted with the VM.", idRule.optional()),
			"address_type": plannedText("For an address made with the VM: `V4`, the default.", oneOf("V4")),
			"static_ips": schema.ListAttribute{
				MarkdownDescription: "For a private interface: fixed addresses in its subnet, one for each IP " +
					"version. A change forces a replacement, or a relaunch with `keep_boot_disk`.",
				ElementType: types.StringType, Optional: true, Computed: true,
				Validators: append(addressRule.each(), listvalidator.SizeAtMost(2)),
			},
			"default": schema.BoolAttribute{
				MarkdownDescription: "Whether this interface has the default route. On a new VM the first private " +
					"one has, else the public one. Fluence may give it to a reserved address, and may refuse to " +
					"move it later.",
				Optional: true, Computed: true,
			},
			"id":           resultText("ID of the interface."),
			"assigned_ips": resultTexts("The addresses seen on the running VM."),
		}},
	}
}

func (r *vmResource) ValidateConfig(
	ctx context.Context, req resource.ValidateConfigRequest, resp *resource.ValidateConfigResponse,
) {
	var m vmModel
	config, unknown := knownBlocks(req.Config)
	if resp.Diagnostics.Append(config.Get(ctx, &m)...); resp.Diagnostics.HasError() {
		return
	}
	if !unknown["boot_disk"] {
		m.BootDisk.validate(&resp.Diagnostics)
	}
	validateInterfaces(m.Interfaces, &resp.Diagnostics)
}

func (m *bootDiskModel) validate(diags *diag.Diagnostics) {
	const help = "A VM needs a boot_disk block with either storage_id, or volume_gb and one of os_image and image_id."
	switch at := path.Root("boot_disk"); {
	case m == nil:
		diags.AddAttributeError(at, "Missing boot_disk", help)
	case isGiven(m.StorageID):
	// The existing provider's first generation asks for these three and the size, but for no image.
	case !m.given() && (m.Name.IsNull() || m.StorageType.IsNull() || m.Replicated.IsNull()):
		diags.AddAttributeError(at, "Missing boot_disk.os_image", help)
	case m.VolumeGB.IsNull():
		diags.AddAttributeError(at, "Missing boot_disk.volume_gb", help)
	default:
		m.imageModel.validate(at, diags)
	}
}

func validateInterfaces(nics []interfaceModel, diags *diag.Diagnostics) {
	taken := map[string]bool{}
	for i, nic := range nics {
		at := path.Root("network_interface").AtListIndex(i)
		refuse := func(broken bool, attribute, rule string) {
			if broken {
				diags.AddAttributeError(at.AtName(attribute), "Invalid "+at.AtName(attribute).String(), rule)
			}
		}
		// again reports whether an earlier block made the same claim.
		again := func(claimed bool, claim string) bool {
			repeated := claimed && taken[claim]
			taken[claim] = taken[claim] || claimed
			return repeated
		}
		private, public := nic.is(fluence.Private), nic.is(fluence.Public)
		static := nic.staticIPs()
		refuse(again(public, "public"), "type", "A VM has at most one public interface.")
		refuse(again(nic.Default.ValueBool(), "default"), "default", "Only one interface can be the default.")
		subnet := "subnet " + fluence.NormalID(nic.SubnetID.ValueString())
		refuse(again(private && !nic.SubnetID.IsUnknown(), subnet), "subnet_id",
			"A VM joins each subnet once, and only one interface may leave subnet_id out.")
		refuse(public && isSet(nic.SubnetID), "subnet_id", "A public interface has no subnet.")
		refuse(public && len(static) > 0, "static_ips",
			"Static addresses are for private interfaces. Use public_ip_id for a fixed public one.")
		refuse(private && isSet(nic.PublicIPID), "public_ip_id",
			"A private interface has no public address. Add a block with type = \"public\".")
		sameVersion := len(static) == 2 && strings.Contains(static[0], ":") == strings.Contains(static[1], ":")
		refuse(sameVersion, "static_ips", "An interface has one static address for each IP version.")
	}
	mayBeDefault := func(nic interfaceModel) bool { return !nic.Default.Equal(types.BoolValue(false)) }
	if len(nics) > 0 && !slices.ContainsFunc(nics, mayBeDefault) {
		diags.AddAttributeError(path.Root("network_interface"), "No default interface",
			"One interface must be the default. Remove default = false from one of them.")
	}
}
