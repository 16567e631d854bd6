package nixos

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/install"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

const (
	installTimeout = time.Hour
	// adoptionCheckTimeout is how long a plan waits to learn whether a host that may not be erased runs NixOS.
	adoptionCheckTimeout = 30 * time.Second
)

type installResource struct {
	defaults *Defaults
}

var (
	_ resource.ResourceWithConfigure      = (*installResource)(nil)
	_ resource.ResourceWithModifyPlan     = (*installResource)(nil)
	_ resource.ResourceWithValidateConfig = (*installResource)(nil)
	_ resource.ResourceWithImportState    = (*installResource)(nil)
)

func newInstallResource() resource.Resource { return &installResource{} }

func (*installResource) Metadata(_ context.Context, req resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = req.ProviderTypeName + "_nixos_install"
}

func (r *installResource) Configure(_ context.Context, req resource.ConfigureRequest, _ *resource.ConfigureResponse) {
	r.defaults = defaultsFrom(req.ProviderData)
}

func (*installResource) ValidateConfig(
	ctx context.Context, req resource.ValidateConfigRequest, resp *resource.ValidateConfigResponse,
) {
	var config installModel
	if resp.Diagnostics.Append(req.Config.Get(ctx, &config)...); !resp.Diagnostics.HasError() {
		config.validateSecrets(ctx, &resp.Diagnostics)
		config.validateBuild(&resp.Diagnostics)
	}
}

// ModifyPlan looks only at a creation, since nothing else reads the system or erases a disk.
func (r *installResource) ModifyPlan(
	ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse,
) {
	if req.Plan.Raw.IsNull() || !req.State.Raw.IsNull() {
		return
	}
	// For a creation the configuration is the plan, and it alone has the write-only arguments.
	var plan installModel
	if resp.Diagnostics.Append(req.Config.Get(ctx, &plan)...); resp.Diagnostics.HasError() {
		return
	}
	if plan.onlyAdopts() {
		r.checkAdoption(ctx, plan, &resp.Diagnostics)
		return
	}
	plan.checkSecrets(ctx, &resp.Diagnostics)
	if plan.planPayload(ctx, &resp.Diagnostics); resp.Diagnostics.HasError() {
		return
	}
	r.defaults.warnOfKeys(ctx, &resp.Diagnostics, plan.Host, plan.SSH)
	// A VM that this very apply rents needs no warning. A machine that exists may hold something of value.
	if !plan.Host.IsUnknown() && !plan.InstanceID.IsUnknown() {
		resp.Diagnostics.AddAttributeWarning(path.Root("host"), "This may erase a disk",
			"Unless "+plan.Host.ValueString()+" runs NixOS already, applying this plan erases its system disk "+
				"and installs NixOS. A host that runs NixOS is left as it is.")
	}
}

func (m installModel) onlyAdopts() bool { return m.AllowErase.Equal(types.BoolValue(false)) }

// checkAdoption stops a plan unless the host is seen to run NixOS.
func (r *installResource) checkAdoption(ctx context.Context, plan installModel, diags *diag.Diagnostics) {
	ctx, cancel := context.WithTimeout(ctx, adoptionCheckTimeout)
	defer cancel()
	err := errors.New("its address or its SSH settings are not known until the apply")
	if !plan.Host.IsUnknown() && isKnown(ctx, plan.SSH) {
		var request install.Request
		if request, err = r.request(ctx, plan); err == nil {
			_, err = install.Adopt(ctx, request)
		}
	}
	if err != nil {
		diags.Append(consentDiagnostic(err))
	}
}

func (r *installResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	var plan, config installModel
	resp.Diagnostics.Append(req.Plan.Get(ctx, &plan)...)
	if resp.Diagnostics.Append(req.Config.Get(ctx, &config)...); resp.Diagnostics.HasError() {
		return
	}
	step := install.Adopt
	if !plan.onlyAdopts() {
		secretFiles, diskSecretFiles := config.files(ctx)
		secrets := loadSecrets(secretFiles, &resp.Diagnostics)
		diskSecrets := loadSecrets(diskSecretFiles, &resp.Diagnostics)
		if resp.Diagnostics.HasError() {
			return
		}
		step = func(ctx context.Context, request install.Request) (install.Result, error) {
			request.Secrets = secrets
			request.DiskSecrets = diskSecrets
			return install.Run(ctx, config.withPayload(request))
		}
	}
	// A failure stores nothing: the next apply learns from the host how far this one came.
	if resp.Diagnostics.Append(r.reach(ctx, &plan, step)...); !resp.Diagnostics.HasError() {
		resp.Diagnostics.Append(resp.State.Set(ctx, plan)...)
	}
}

// Read leaves the host alone. No answer from it could be a reason to install again.
func (*installResource) Read(context.Context, resource.ReadRequest, *resource.ReadResponse) {}

func (r *installResource) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	var plan installModel
	if resp.Diagnostics.Append(req.Plan.Get(ctx, &plan)...); resp.Diagnostics.HasError() {
		return
	}
	// Only an import leaves the key to be learnt.
	if plan.HostKey.IsUnknown() {
		resp.Diagnostics.Append(r.reach(ctx, &plan, install.Adopt)...)
	}
	if !resp.Diagnostics.HasError() {
		resp.Diagnostics.Append(resp.State.Set(ctx, plan)...)
	}
}

// Delete leaves the host as it is.
func (*installResource) Delete(context.Context, resource.DeleteRequest, *resource.DeleteResponse) {}

func (*installResource) ImportState(
	ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse,
) {
	if _, err := remote.ParseAddress(req.ID); err != nil {
		resp.Diagnostics.AddError("Invalid import ID", "An install is imported by its host: "+err.Error()+".")
		return
	}
	resp.Diagnostics.Append(resp.State.SetAttribute(ctx, path.Root("id"), req.ID)...)
	resp.Diagnostics.Append(resp.State.SetAttribute(ctx, path.Root("host"), req.ID)...)
}

// reach runs install.Run or install.Adopt and fills in the computed attributes.
func (r *installResource) reach(
	ctx context.Context, model *installModel, step func(context.Context, install.Request) (install.Result, error),
) (diags diag.Diagnostics) {
	timeout, diags := model.Timeouts.Create(unlogged, installTimeout)
	if diags.HasError() {
		return diags
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	host := model.Host.ValueString()
	report := beginReport(ctx, host)
	defer report.end(&diags)
	request, err := r.request(ctx, *model)
	var result install.Result
	if err == nil {
		request.Events = report.observe
		request.SSH.OnRetry = report.retry
		result, err = step(ctx, request)
	}
	if err != nil {
		return diag.Diagnostics{installDiagnostic(host, err)}
	}
	for _, warning := range result.Warnings {
		diags.AddWarning("Install on "+host, warning)
	}
	model.HostKey = types.StringValue(result.HostKey)
	if model.ID.IsUnknown() {
		model.ID = model.Host
	}
	return diags
}

func (r *installResource) request(ctx context.Context, model installModel) (install.Request, error) {
	host := sshTarget{Host: model.Host, InstanceID: model.InstanceID, SSH: model.SSH}
	config, err := r.defaults.remoteConfig(ctx, host)
	if err != nil {
		return install.Request{}, err
	}
	var keys []string
	for _, text := range knownStrings(model.AuthorizedKeys) {
		lines, err := install.ParseAuthorizedKeys(text)
		if err != nil {
			return install.Request{}, &install.PayloadError{Argument: "authorized_keys", Err: err}
		}
		keys = append(keys, lines...)
	}
	return install.Request{
		Kexec:          model.Kexec.ValueString(),
		KexecSHA256:    model.KexecSHA256.ValueString(),
		AuthorizedKeys: keys,
		Pool:           r.defaults.pool,
		SSH:            config,
		InstalledUser:  strings.TrimSpace(model.InstalledUser.ValueString()),
		InstalledPort:  int(model.InstalledPort.ValueInt64()),
	}, nil
}
