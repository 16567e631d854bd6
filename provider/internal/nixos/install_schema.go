package nixos

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework-timeouts/resource/timeouts"
	"github.com/hashicorp/terraform-plugin-framework-validators/int64validator"
	"github.com/hashicorp/terraform-plugin-framework-validators/listvalidator"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/install"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

type installModel struct {
	ID             types.String   `tfsdk:"id"`
	System         types.String   `tfsdk:"system"`
	DiskScript     types.String   `tfsdk:"disk_script"`
	Host           types.String   `tfsdk:"host"`
	InstanceID     types.String   `tfsdk:"instance_id"`
	SSH            types.Object   `tfsdk:"ssh"`
	InstalledUser  types.String   `tfsdk:"installed_user"`
	InstalledPort  types.Int64    `tfsdk:"installed_port"`
	AuthorizedKeys types.List     `tfsdk:"authorized_keys"`
	Kexec          types.String   `tfsdk:"kexec"`
	KexecSHA256    types.String   `tfsdk:"kexec_sha256"`
	Secrets        types.Map      `tfsdk:"secrets"`
	DiskSecrets    types.Map      `tfsdk:"disk_secrets"`
	AllowErase     types.Bool     `tfsdk:"allow_erase"`
	Timeouts       timeouts.Value `tfsdk:"timeouts"`
	HostKey        types.String   `tfsdk:"host_key"`

	buildArguments
	DiskScriptDerivation types.String `tfsdk:"disk_script_derivation"`
}

func (*installResource) Schema(ctx context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	kept := []planmodifier.String{stringplanmodifier.UseNonNullStateForUnknown()}
	resp.Schema = schema.Schema{
		MarkdownDescription: "Erases the system disk of a host that booted a stock image and installs NixOS on it. " +
			"A host that runs NixOS already is adopted untouched, and an interrupted install resumes. " +
			"Only creating this resource acts on the host: no change installs again, " +
			"and destroying it leaves the host as it is.",
		Blocks: timeoutsBlock(ctx, timeouts.Opts{
			Create:            true,
			CreateDescription: "Limit for the whole install, such as `90m`. Defaults to one hour.",
		}),
		Attributes: map[string]schema.Attribute{
			"id": schema.StringAttribute{
				MarkdownDescription: "The `host` at creation or import.",
				Computed:            true,
				PlanModifiers:       kept,
			},
			"system": schema.StringAttribute{
				MarkdownDescription: "Store path of the NixOS system to install, or a link to it. " +
					"Counts at creation only.",
				Required: true,
			},
			"disk_script": schema.StringAttribute{
				MarkdownDescription: "Store path of the script that formats and mounts the disks: " +
					"`disk_script` of `cloudless_nixos_system` with `installer = true`. " +
					"That of `nixosModules.fluence` erases only the disk that held `/`; " +
					"a disko script erases the disks that it names. Counts at creation only.",
				Required: true,
			},
			"derivation": derivationAttribute("The derivation that makes `system`, from a `cloudless_nixos_system` " +
				"with `build = false`. Only a plan that creates this resource then builds the system."),
			"disk_script_derivation": derivationAttribute("The derivation that makes `disk_script`, from the same " +
				"data source. It is built when and where `derivation` is."),
			"derivation_from": derivationFromAttribute(),
			"build_on_target": buildOnTargetAttribute("Builds the derivations in the installer on the host, and " +
				"nothing on this machine. The system is built on the new disk, so a build that fails leaves the " +
				"host in the installer until the next apply. Defaults to `false`."),
			"host": schema.StringAttribute{
				MarkdownDescription: "`[user@]name`, an address or an ssh_config alias. Changing it installs nothing.",
				Required:            true,
				Validators:          hostValidators(),
			},
			"instance_id": schema.StringAttribute{
				MarkdownDescription: "Identifies the machine, usually `cloudless_vm.NAME.id`. " +
					"A change means a new machine, which is installed unless it runs NixOS.",
				Optional: true,
				PlanModifiers: []planmodifier.String{stringplanmodifier.RequiresReplaceIf(namesAnotherMachine,
					"A new ID means a new machine.", "A new ID means a new machine.")},
			},
			"ssh": sshAttribute(),
			"installed_user": schema.StringAttribute{
				MarkdownDescription: "The account that can log in to the installed system, where that is not `root`.",
				Optional:            true,
				Validators:          optionalRule("Invalid SSH user", remote.CheckUser),
			},
			"installed_port": schema.Int64Attribute{
				MarkdownDescription: "The SSH port of the installed system, where it differs " +
					"from the stock image's.",
				Optional:   true,
				Validators: []validator.Int64{int64validator.Between(1, 65535)},
			},
			"authorized_keys": schema.ListAttribute{
				MarkdownDescription: "Public keys that may log in as `root` after the install. " +
					"Defaults to those of the image's user. " +
					"The key that the install logs in with is always added, so that it cannot lock you out. " +
					"Counts at creation only.",
				ElementType: types.StringType,
				Optional:    true,
				Validators: []validator.List{listvalidator.ValueStringsAre(
					strictRule("Invalid public key", parses(install.ParseAuthorizedKeys))...)},
			},
			"kexec": schema.StringAttribute{
				MarkdownDescription: "URL or local path of another installer tarball. " +
					"By default the host downloads nixos-images' installer of NixOS 26.05 from GitHub. " +
					"Counts at creation only.",
				Optional:   true,
				Validators: optionalRule("Invalid installer", install.CheckKexec),
			},
			"kexec_sha256": schema.StringAttribute{
				MarkdownDescription: "The SHA-256 that the installer tarball must have, in hex or as `sha256-BASE64`. " +
					"With any other, the install stops before it runs or erases anything. Counts at creation only.",
				Optional:   true,
				Validators: optionalRule("Invalid checksum", parses(install.ParseSHA256)),
			},
			"secrets": secretsAttribute("Files that are on the new disk before its system is first activated, by " +
				"name, as for `cloudless_nixos_deployment`. One at `/etc/ssh/ssh_host_ed25519_key` becomes the host " +
				"key. Nothing is restarted or activated again for them. Counts at creation only."),
			"disk_secrets": diskSecretsAttribute(),
			"allow_erase": schema.BoolAttribute{
				MarkdownDescription: "`false` only adopts: the plan stops unless the host runs NixOS already. " +
					"Defaults to `true`. Counts at creation only.",
				Optional: true,
			},
			"host_key": schema.StringAttribute{
				MarkdownDescription: "The public host key of the installed system, for the deployment's `ssh.host_key`.",
				Computed:            true,
				PlanModifiers:       kept,
			},
		},
	}
}

// namesAnotherMachine is false for an ID that is merely written down or dropped, as after an import.
func namesAnotherMachine(
	_ context.Context, req planmodifier.StringRequest, resp *stringplanmodifier.RequiresReplaceIfFuncResponse,
) {
	resp.RequiresReplace = !sameMachine(req.StateValue, req.PlanValue)
}
