package nixos

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework-validators/listvalidator"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/hostbuild"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixeval"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
)

// buildArguments say how a deployment or an install comes by its system. They do not say what a host is to run,
// so they are write-only: a change to them plans nothing, and only a configuration has them, never a plan or a state.
type buildArguments struct {
	Derivation     types.String `tfsdk:"derivation"`
	DerivationFrom types.Object `tfsdk:"derivation_from"`
	BuildOnTarget  types.Bool   `tfsdk:"build_on_target"`
}

// derivationFromModel has those arguments of cloudless_nixos_system that decide its derivations.
type derivationFromModel struct {
	Flake        types.String  `tfsdk:"flake"`
	Values       types.Dynamic `tfsdk:"values"`
	NixArguments types.List    `tfsdk:"nix_arguments"`
}

func derivationAttribute(description string) schema.Attribute {
	return schema.StringAttribute{
		MarkdownDescription: description,
		Optional:            true,
		WriteOnly:           true,
		Validators:          optionalRule("Invalid derivation", checkDerivation),
	}
}

func derivationFromAttribute() schema.Attribute {
	const asInDataSource = "As in `cloudless_nixos_system`."
	return schema.SingleNestedAttribute{
		MarkdownDescription: "The `cloudless_nixos_system` that gave `derivation`, as a whole: " +
			"`data.cloudless_nixos_system.NAME`. A saved plan holds only the derivation's path, so a machine that " +
			"applies it without having made it needs this to evaluate the flake again.",
		Optional:  true,
		WriteOnly: true,
		Attributes: map[string]schema.Attribute{
			"flake":  schema.StringAttribute{MarkdownDescription: asInDataSource, Required: true, WriteOnly: true},
			"values": schema.DynamicAttribute{MarkdownDescription: asInDataSource, Optional: true, WriteOnly: true},
			"nix_arguments": schema.ListAttribute{
				MarkdownDescription: asInDataSource,
				ElementType:         types.StringType,
				Optional:            true,
				WriteOnly:           true,
				Validators:          []validator.List{listvalidator.NoNullValues()},
			},
		},
	}
}

func buildOnTargetAttribute(description string) schema.Attribute {
	return schema.BoolAttribute{MarkdownDescription: description, Optional: true, WriteOnly: true}
}

func checkDerivation(text string) error {
	if !hostbuild.IsDerivation(nixstore.Path(text)) {
		return fmt.Errorf("%q is not a store path that ends in .drv, as cloudless_nixos_system gives", text)
	}
	return nil
}

// isSet reports whether a string is given, or may be once it is known. An empty one counts as unset.
func isSet(text types.String) bool { return text.IsUnknown() || trimmed(text) != "" }

// A buildable is a store path that a resource needs, with the derivation that makes it.
type buildable struct {
	output, derivation types.String
	// These are the names of the two arguments.
	outputName, derivationName string
}

func (b buildArguments) buildableSystem(output types.String) buildable {
	return buildable{output: output, outputName: "system", derivation: b.Derivation, derivationName: "derivation"}
}

func (w buildable) outputPath() nixstore.Path     { return nixstore.Path(trimmed(w.output)) }
func (w buildable) derivationPath() nixstore.Path { return nixstore.Path(trimmed(w.derivation)) }

func (w buildable) validate(diags *diag.Diagnostics) {
	if trimmed(w.derivation) == "" || w.output.IsUnknown() {
		return
	}
	if _, err := nixstore.ParsePath(trimmed(w.output)); err != nil {
		diags.AddAttributeError(path.Root(w.outputName), "A derivation needs a store path", fmt.Sprintf(
			"With %s, %s must be the store path that it makes, and not a link. Take both from one "+
				"cloudless_nixos_system, or leave %[1]s out.", w.derivationName, w.outputName))
	}
}

func (w buildable) refuseMismatch(reason string, diags *diag.Diagnostics) {
	diags.AddAttributeError(path.Root(w.derivationName), "The derivation makes something else", fmt.Sprintf(
		"%s\n\nTake %s and %s from one cloudless_nixos_system.", reason, w.outputName, w.derivationName))
}

func (b buildArguments) validateDerivation(system types.String, diags *diag.Diagnostics) {
	b.buildableSystem(system).validate(diags)
	if b.BuildOnTarget.ValueBool() && !isSet(b.Derivation) {
		diags.AddAttributeError(path.Root("build_on_target"), "build_on_target needs a derivation",
			"The host builds the system from its derivation. Set derivation to that of a cloudless_nixos_system "+
				"with build = false. A system that is built already needs no build_on_target.")
	}
}

// postponed reports whether this plan is to build nothing. Either it is made again before its apply, when all is
// known, or it only precedes a destroy.
func (b buildArguments) postponed(ctx context.Context, wanted buildable) bool {
	known := !wanted.output.IsUnknown() && !wanted.derivation.IsUnknown() && !b.BuildOnTarget.IsUnknown()
	return !known || !isKnown(ctx, b.DerivationFrom) || cliDestroys()
}

// provide makes sure that the local store has the output, or with build_on_target the derivation.
func (b buildArguments) provide(ctx context.Context, store nixstore.Store, wanted buildable, diags *diag.Diagnostics) {
	builder, err := systemBuilder()
	if err != nil {
		diags.AddError("Invalid limit on evaluations", err.Error())
		return
	}
	job := buildJob{buildArguments: b, buildable: wanted, builder: builder, store: store, diags: diags}
	// A derivation that this process has evaluated is in the store, and the builder knows the settings for it.
	evaluated := builder.Evaluated(wanted.derivationPath())
	switch {
	case b.BuildOnTarget.ValueBool():
		if present, _ := store.Has(ctx, wanted.derivationPath()); present || job.evaluateAgain(ctx) {
			job.checkOutput(ctx)
		}
	case evaluated:
		job.build(ctx)
	case store.Fetch(ctx, wanted.outputPath()) == nil:
		// The first plan has built it here, or it has reached a binary cache since.
	case job.evaluateAgain(ctx):
		job.build(ctx)
	}
}

// A buildJob is one call of provide.
type buildJob struct {
	buildArguments
	buildable
	builder *nixeval.Builder
	store   nixstore.Store
	diags   *diag.Diagnostics
}

// source returns derivation_from as the configuration of a data source that only evaluates.
func (j buildJob) source(ctx context.Context) (model systemModel, given bool) {
	from, given := objectAs[derivationFromModel](ctx, j.DerivationFrom)
	return systemModel{
		Flake:        from.Flake,
		Values:       from.Values,
		NixArguments: from.NixArguments,
		Build:        types.BoolValue(false),
		Installer:    types.BoolValue(j.outputName == diskScriptArgument),
	}, given
}

// beginReport names the work as the data source does, or without derivation_from by the output.
func (j buildJob) beginReport(ctx context.Context) (report reporter, log func(line string)) {
	subject := j.outputPath().Name()
	source, _ := j.source(ctx)
	// The flake's source may be a URL with a token in it, so the report has only the configuration's name.
	if flake, err := nixeval.ParseFlake(source.Flake.ValueString()); err == nil {
		subject = "#" + flake.Name
	}
	report = beginReport(ctx, subject)
	return report, func(line string) {
		report.log(line)
		report.task.Nix(line)
	}
}

// evaluateAgain reports whether the derivation is in the store once derivation_from has been evaluated.
func (j buildJob) evaluateAgain(ctx context.Context) bool {
	advice := "Set derivation_from to the cloudless_nixos_system that gave it, so that any machine can evaluate " +
		"it again, or apply a saved plan on the machine that made it."
	if source, given := j.source(ctx); given {
		advice = "The flake " + source.Flake.ValueString() + " gives another one now, so it or one of its inputs " +
			"differs from what was planned. Apply a saved plan in a checkout of the same commit, or plan again."
		if err := j.evaluate(ctx, source); err != nil {
			advice = "Evaluating " + source.Flake.ValueString() + " again has failed:\n\n" + describeSystemError(err)
		}
	}
	present, err := j.store.Has(ctx, j.derivationPath())
	if err != nil {
		j.diags.AddError(deploy.Explain(err))
	} else if !present {
		j.diags.AddAttributeError(path.Root(j.derivationName), "Derivation not found",
			fmt.Sprintf("%s is not in the local Nix store.\n\n%s", j.derivationPath(), advice))
	}
	return present
}

func (j buildJob) evaluate(ctx context.Context, source systemModel) (err error) {
	request, diags := source.request(ctx)
	if diags.HasError() {
		return errors.New(diags.Errors()[0].Detail())
	}
	report, log := j.beginReport(ctx)
	defer func() { report.task.End(err) }()
	report.task.Status("evaluating", "evaluating")
	request.Log = log
	_, err = j.builder.System(ctx, request)
	return err
}

// checkOutput makes sure, without building it, that the derivation makes the output.
func (j buildJob) checkOutput(ctx context.Context) {
	derivation, err := hostbuild.ReadDerivation(ctx, j.store, j.derivationPath())
	if err != nil {
		j.diags.AddError(deploy.Explain(err))
	} else if err := derivation.CheckOutput(j.outputPath()); err != nil {
		j.refuseMismatch(deploy.Sentence(err), j.diags)
	}
}

func (j buildJob) build(ctx context.Context) {
	name := j.outputPath().Name()
	if source, given := j.source(ctx); given {
		name = source.Flake.ValueString()
	}
	report, log := j.beginReport(ctx)
	defer report.end(j.diags)
	report.task.Status("building", "building")
	built, err := j.builder.Realise(ctx, j.derivationPath(), log)
	argument := path.Root(j.derivationName)
	switch {
	case err != nil:
		j.diags.AddAttributeError(argument, "Cannot build "+name, describeSystemError(err))
	case built.Path != j.outputPath():
		reason := fmt.Sprintf("%s makes %s, and not %s.", j.derivationPath(), built.Path, j.outputPath())
		j.refuseMismatch(reason, j.diags)
	case len(built.Warnings) > 0:
		j.diags.AddAttributeWarning(argument, "Nix warns about "+name, strings.Join(built.Warnings, "\n"))
	}
}
