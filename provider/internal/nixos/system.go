package nixos

import (
	"context"
	"errors"
	"strings"
	"sync"

	"github.com/hashicorp/terraform-plugin-framework-validators/listvalidator"
	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/datasource/schema"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixeval"
)

type systemDataSource struct{}

var _ datasource.DataSourceWithValidateConfig = systemDataSource{}

func newSystemDataSource() datasource.DataSource { return systemDataSource{} }

// systemBuilder is shared by every provider block, since they all share the machine's memory.
var systemBuilder = sync.OnceValues(func() (*nixeval.Builder, error) {
	evaluations, err := nixeval.MaxEvaluations()
	return nixeval.NewBuilder(evaluations), err
})

type systemModel struct {
	Flake        types.String  `tfsdk:"flake"`
	Values       types.Dynamic `tfsdk:"values"`
	Build        types.Bool    `tfsdk:"build"`
	NixArguments types.List    `tfsdk:"nix_arguments"`
	Installer    types.Bool    `tfsdk:"installer"`
	Path         types.String  `tfsdk:"path"`
	Derivation   types.String  `tfsdk:"derivation"`
	DiskScript   types.String  `tfsdk:"disk_script"`

	DiskScriptDerivation types.String `tfsdk:"disk_script_derivation"`
}

func (systemDataSource) Metadata(_ context.Context, req datasource.MetadataRequest, resp *datasource.MetadataResponse) {
	resp.TypeName = req.ProviderTypeName + "_nixos_system"
}

func (systemDataSource) Schema(_ context.Context, _ datasource.SchemaRequest, resp *datasource.SchemaResponse) {
	resp.Schema = schema.Schema{
		MarkdownDescription: "Builds a flake's NixOS configuration during the plan, " +
			"so that a broken one fails before anything changes. " +
			"The result is kept from garbage collection, and a saved plan still applies. " +
			"A pure evaluation is cached, and is repeated only when the flake, its inputs, the arguments here " +
			"or Nix's settings change; `CLOUDLESS_EVALUATION_CACHE=off` turns that off.",
		Attributes: map[string]schema.Attribute{
			"flake": schema.StringAttribute{
				MarkdownDescription: "The configuration as `nixos-rebuild` spells it, such as `.#web` or " +
					"`github:example/infra#web`. A relative folder starts from where Terraform runs.",
				Required: true,
			},
			"values": schema.DynamicAttribute{
				MarkdownDescription: "Any value, which the configuration receives as the module argument " +
					"`terraform`. It ends up in the world-readable Nix store, so it must hold no secret. " +
					"A value that is unknown at plan defers the build to apply.",
				Optional: true,
			},
			"build": schema.BoolAttribute{
				MarkdownDescription: "`false` only evaluates: the paths are known, but need not exist here. " +
					"A deployment or an install that is given `derivation` then builds it only if its host " +
					"needs the system. Defaults to `true`.",
				Optional: true,
			},
			"nix_arguments": schema.ListAttribute{
				MarkdownDescription: "Further arguments for `nix eval` and `nix build`, one word an item, " +
					"such as `--override-input` or `--builders`.",
				ElementType: types.StringType,
				Optional:    true,
				Validators:  []validator.List{listvalidator.NoNullValues()},
			},
			"installer": schema.BoolAttribute{
				MarkdownDescription: "`true` also provides `disk_script`. Defaults to `false`.",
				Optional:            true,
			},
			"path": schema.StringAttribute{
				MarkdownDescription: "Store path of the system, for the `system` argument " +
					"of a deployment or an install.",
				Computed: true,
			},
			"derivation": schema.StringAttribute{
				MarkdownDescription: "Store path of the system's derivation, for the `derivation` argument " +
					"of a deployment or an install.",
				Computed: true,
			},
			"disk_script": schema.StringAttribute{
				MarkdownDescription: "Store path of `system.build.diskoScript`, for `cloudless_nixos_install`. " +
					"Null unless `installer` is `true`.",
				Computed: true,
			},
			"disk_script_derivation": schema.StringAttribute{
				MarkdownDescription: "Store path of the derivation of `disk_script`. " +
					"Null unless `installer` is `true`.",
				Computed: true,
			},
		},
	}
}

// ValidateConfig catches a malformed flake also when unknown values defer the read to apply.
func (systemDataSource) ValidateConfig(
	ctx context.Context,
	req datasource.ValidateConfigRequest,
	resp *datasource.ValidateConfigResponse,
) {
	var flake types.String
	resp.Diagnostics.Append(req.Config.GetAttribute(ctx, path.Root("flake"), &flake)...)
	if flake.IsNull() || flake.IsUnknown() {
		return
	}
	if _, err := nixeval.ParseFlake(flake.ValueString()); err != nil {
		resp.Diagnostics.AddAttributeError(path.Root("flake"), "Invalid flake", err.Error())
	}
}

func (systemDataSource) Read(ctx context.Context, req datasource.ReadRequest, resp *datasource.ReadResponse) {
	var model systemModel
	resp.Diagnostics.Append(req.Config.Get(ctx, &model)...)
	if resp.Diagnostics.HasError() {
		return
	}
	request, diags := model.request(ctx)
	resp.Diagnostics.Append(diags...)
	if resp.Diagnostics.HasError() {
		return
	}
	builder, err := systemBuilder()
	if err != nil {
		resp.Diagnostics.AddError("Invalid limit on evaluations", err.Error())
		return
	}

	name := model.Flake.ValueString()
	// The flake's source may be a URL with a token in it, so the report has only the configuration's name.
	report := beginReport(ctx, "#"+request.Flake.Name)
	defer report.end(&resp.Diagnostics)
	report.task.Status("evaluating", "evaluating")
	request.Log = func(line string) {
		report.log(line)
		report.task.Nix(line)
		if line == nixeval.CacheHit {
			report.task.Correct(line)
		}
	}
	system, err := builder.System(ctx, request)
	if err != nil {
		resp.Diagnostics.AddAttributeError(path.Root("flake"), "Cannot build "+name, describeSystemError(err))
		return
	}
	if len(system.Warnings) > 0 {
		warnings := strings.Join(system.Warnings, "\n")
		resp.Diagnostics.AddAttributeWarning(path.Root("flake"), "Nix warns about "+name, warnings)
	}

	model.Path = types.StringValue(string(system.Path))
	model.Derivation = types.StringValue(string(system.Derivation))
	if request.Installer {
		model.DiskScript = types.StringValue(string(system.DiskScript))
		model.DiskScriptDerivation = types.StringValue(string(system.DiskScriptDerivation))
	}
	resp.Diagnostics.Append(resp.State.Set(ctx, model)...)
}

func (m systemModel) request(ctx context.Context) (nixeval.Request, diag.Diagnostics) {
	request := nixeval.Request{Build: m.Build.IsNull() || m.Build.ValueBool(), Installer: m.Installer.ValueBool()}
	diags := m.NixArguments.ElementsAs(ctx, &request.Arguments, false)

	var err error
	if request.Flake, err = nixeval.ParseFlake(m.Flake.ValueString()); err != nil {
		diags.AddAttributeError(path.Root("flake"), "Invalid flake", err.Error())
	}
	if !m.Values.IsNull() && !m.Values.IsUnderlyingValueNull() {
		if request.Values, err = encodeJSON(ctx, m.Values); err != nil {
			diags.AddAttributeError(path.Root("values"), "Nix cannot take these values", err.Error())
		}
	}
	return request, diags
}

// describeSystemError indents Nix's own output, which keeps Terraform from wrapping it.
func describeSystemError(err error) string {
	var failure *nixeval.NixError
	if !errors.As(err, &failure) {
		return err.Error()
	}
	return strings.TrimRight(indented(failure.Output)+"\n\n"+failure.Hint, "\n")
}
