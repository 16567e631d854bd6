package nixos

import (
	"context"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework-validators/int64validator"
	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

// sshPortsResource exists because HCL cannot read an argument's earlier value.
type sshPortsResource struct {
	defaults *Defaults
}

var (
	_ resource.ResourceWithConfigure   = (*sshPortsResource)(nil)
	_ resource.ResourceWithModifyPlan  = (*sshPortsResource)(nil)
	_ resource.ResourceWithImportState = (*sshPortsResource)(nil)
)

func newSSHPortsResource() resource.Resource { return &sshPortsResource{} }

type sshPortsModel struct {
	Host types.String `tfsdk:"host"`
	Port types.Int64  `tfsdk:"port"`
	SSH  types.Object `tfsdk:"ssh"`
	Open types.Set    `tfsdk:"open"`
}

func (*sshPortsResource) Metadata(_ context.Context, req resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = req.ProviderTypeName + "_ssh_ports"
}

func (r *sshPortsResource) Configure(_ context.Context, req resource.ConfigureRequest, _ *resource.ConfigureResponse) {
	r.defaults = defaultsFrom(req.ProviderData)
}

func (*sshPortsResource) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	ssh := sshAttribute()
	ssh.MarkdownDescription = "The deployment's `ssh`, so that a refresh takes the same route, as through a jump " +
		"host. It does not log in to the host itself, and `port` replaces the port."
	resp.Schema = schema.Schema{
		MarkdownDescription: "Says which ports a firewall must keep open while SSH moves from one to another. " +
			"The deploy that moves it starts on the old port, and a rollback returns there. " +
			"This resource lives in state only: it creates nothing.",
		Attributes: map[string]schema.Attribute{
			"host": schema.StringAttribute{
				MarkdownDescription: "The host's name or IP address.",
				Required:            true,
			},
			"port": schema.Int64Attribute{
				MarkdownDescription: "The port that SSH should listen on.",
				Required:            true,
				Validators:          []validator.Int64{int64validator.Between(1, 65535)},
			},
			"ssh": ssh,
			"open": schema.SetAttribute{
				MarkdownDescription: "`port`, and its earlier values until a refresh finds SSH answering on `port`.",
				ElementType:         types.Int64Type,
				Computed:            true,
			},
		},
	}
}

func (*sshPortsResource) ModifyPlan(
	ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse,
) {
	if req.Plan.Raw.IsNull() {
		return
	}
	var plan, prior sshPortsModel
	resp.Diagnostics.Append(req.Plan.Get(ctx, &plan)...)
	if !req.State.Raw.IsNull() {
		resp.Diagnostics.Append(req.State.Get(ctx, &prior)...)
	}
	// Terraform plans again at apply, when the port is known.
	if resp.Diagnostics.HasError() || plan.Port.IsUnknown() {
		return
	}
	open := prior.Open.Elements()
	if !slices.ContainsFunc(open, plan.Port.Equal) {
		open = append(open, plan.Port)
	}
	plan.Open = types.SetValueMust(types.Int64Type, open)
	resp.Diagnostics.Append(resp.Plan.Set(ctx, plan)...)
}

func (*sshPortsResource) Create(_ context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	resp.State.Raw = req.Plan.Raw
}

func (*sshPortsResource) Update(_ context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	resp.State.Raw = req.Plan.Raw
}

func (*sshPortsResource) Delete(context.Context, resource.DeleteRequest, *resource.DeleteResponse) {}

// Read closes the earlier ports once SSH answers on the present one.
func (r *sshPortsResource) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	var state sshPortsModel
	resp.Diagnostics.Append(req.State.Get(ctx, &state)...)
	if resp.Diagnostics.HasError() || len(state.Open.Elements()) <= 1 {
		return
	}
	machine, err := r.defaults.target(ctx, sshTarget{Host: state.Host, SSH: state.SSH})
	if err != nil {
		return
	}
	machine.SSH.Port = int(state.Port.ValueInt64())
	ctx, cancel := context.WithTimeout(ctx, defaultReadTimeout)
	defer cancel()
	if err := remote.Probe(ctx, machine.Config()); err != nil {
		progressLog(ctx, machine.Host)("the earlier SSH ports stay open: " + err.Error())
		return
	}
	state.Open = types.SetValueMust(types.Int64Type, []attr.Value{state.Port})
	resp.Diagnostics.Append(resp.State.Set(ctx, state)...)
}

func (*sshPortsResource) ImportState(
	ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse,
) {
	address, err := remote.ParseAddress(req.ID)
	if err != nil || address.Port == 0 {
		resp.Diagnostics.AddError("Invalid import ID",
			"Give the host and the port that SSH listens on now, such as 203.0.113.7:22.")
		return
	}
	for name, value := range map[string]any{"host": address.Name, "port": address.Port, "open": []int{address.Port}} {
		resp.Diagnostics.Append(resp.State.SetAttribute(ctx, path.Root(name), value)...)
	}
}
