package nixos

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/google/uuid"
	"github.com/hashicorp/terraform-plugin-framework-timeouts/resource/timeouts"
	"github.com/hashicorp/terraform-plugin-framework-validators/int64validator"
	"github.com/hashicorp/terraform-plugin-framework-validators/mapvalidator"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/datadisk"
)

type dataDisksModel struct {
	Host       types.String   `tfsdk:"host"`
	InstanceID types.String   `tfsdk:"instance_id"`
	SSH        types.Object   `tfsdk:"ssh"`
	InitialSSH types.Object   `tfsdk:"initial_ssh"`
	Disks      types.Map      `tfsdk:"disks"`
	Timeouts   timeouts.Value `tfsdk:"timeouts"`
	HostKey    types.String   `tfsdk:"host_key"`
}

func (*dataDisksResource) Schema(ctx context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	initialSSH := sshAttribute()
	initialSSH.MarkdownDescription = "Other settings to try when `ssh` does not connect, as for " +
		"`cloudless_nixos_deployment`."
	resp.Schema = schema.Schema{
		MarkdownDescription: "Makes a labelled file system, once, on each data disk of a host that asks for one. " +
			"It formats only a disk that holds nothing but zeros and is certain to be the right one; any doubt " +
			"stops the apply. Destroying it leaves the disks as they are.",
		Blocks: timeoutsBlock(ctx, timeouts.Opts{
			Create:            true,
			CreateDescription: "Limit for reading and formatting the disks, such as `3h`. Defaults to one hour.",
			Update:            true,
			UpdateDescription: "The same for disks that are added later.",
		}),
		Attributes: map[string]schema.Attribute{
			"host": schema.StringAttribute{
				MarkdownDescription: "`[user@]name`, an address or an ssh_config alias.",
				Required:            true,
				Validators:          hostValidators(),
			},
			"instance_id": schema.StringAttribute{
				MarkdownDescription: "Identifies the machine, usually `cloudless_vm.NAME.id`. " +
					"On a new machine the file systems are looked for, and not made again.",
				Optional: true,
			},
			"ssh":         sshAttribute(),
			"initial_ssh": initialSSH,
			"disks": schema.MapNestedAttribute{
				MarkdownDescription: "Every data disk of the host by name, also those that are not to be formatted. " +
					"The name of one with `format` is its label: up to 16 lower-case letters, digits and hyphens.",
				Required:     true,
				Validators:   []validator.Map{mapvalidator.NoNullValues()},
				NestedObject: schema.NestedAttributeObject{Attributes: dataDiskAttributes()},
			},
			"host_key": schema.StringAttribute{
				MarkdownDescription: "The public key that the host showed. Later logins to this machine insist on it, " +
					"unless `ssh.host_key` is set.",
				Computed: true,
			},
		},
	}
}

func dataDiskAttributes() map[string]schema.Attribute {
	return map[string]schema.Attribute{
		"id": schema.StringAttribute{
			MarkdownDescription: "The `id` of its `cloudless_storage`. It becomes the file system's UUID.",
			Required:            true,
			Validators:          strictRule("Invalid disk ID", checkDiskID),
		},
		"size_gb": schema.Int64Attribute{
			MarkdownDescription: "The `volume_gb` of its `cloudless_storage`, by which a disk without a label is found.",
			Required:            true,
			Validators:          []validator.Int64{int64validator.AtLeast(1)},
		},
		"format": schema.StringAttribute{
			MarkdownDescription: "`ext4` to make a file system. One that has the label already is kept as it is. " +
				"Unset, the disk is left alone.",
			Optional:   true,
			Validators: optionalRule("Invalid file system", datadisk.CheckFormat),
		},
	}
}

func checkDiskID(id string) error {
	if uuid.Validate(id) != nil {
		return errors.New("it is not a UUID. Give the id of a cloudless_storage")
	}
	return nil
}

// disks returns the disks in the order of their names. An unknown ID is empty, and an unknown size is 0.
// A disk whose format is unknown is left out, since nothing can be said about it.
func (m dataDisksModel) disks() []datadisk.Disk {
	var disks []datadisk.Disk
	elements := m.Disks.Elements()
	for _, name := range slices.Sorted(maps.Keys(elements)) {
		object, _ := elements[name].(types.Object)
		id, _ := object.Attributes()["id"].(types.String)
		size, _ := object.Attributes()["size_gb"].(types.Int64)
		format, _ := object.Attributes()["format"].(types.String)
		if object.IsUnknown() || format.IsUnknown() {
			continue
		}
		disk := datadisk.Disk{Name: name, SizeGB: size.ValueInt64(), Format: trimmed(format) != ""}
		if parsed, err := uuid.Parse(trimmed(id)); err == nil {
			disk.ID = parsed.String()
		}
		disks = append(disks, disk)
	}
	return disks
}

func (*dataDisksResource) ValidateConfig(
	ctx context.Context, req resource.ValidateConfigRequest, resp *resource.ValidateConfigResponse,
) {
	var config dataDisksModel
	resp.Diagnostics.Append(req.Config.Get(ctx, &config)...)
	namesByID := map[string]string{}
	for _, disk := range config.disks() {
		at := path.Root("disks").AtMapKey(disk.Name)
		if err := datadisk.CheckLabel(disk.Name); disk.Format && err != nil {
			resp.Diagnostics.AddAttributeError(at, "A data disk's name cannot be its label", fmt.Sprintf(
				"The name of a disk with format becomes the label of its file system, but %v. Choose another name. "+
					"In modules/host, a disk that exists keeps its data under a new name only with a moved block.",
				err))
		}
		if other, taken := namesByID[disk.ID]; taken && disk.ID != "" {
			resp.Diagnostics.AddAttributeError(at, "A data disk is listed twice",
				fmt.Sprintf("%s and %s have the same id. List each disk once.", other, disk.Name))
		}
		namesByID[disk.ID] = disk.Name
	}
}
