package nixos

import (
	"context"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/attr"
	"github.com/hashicorp/terraform-plugin-framework/function"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy/rebuild"
)

// Functions lists the provider's functions, which the modules need to read their inputs.
func Functions() []func() function.Function {
	return []func() function.Function{
		func() function.Function { return anySet{} },
		func() function.Function { return parseRebuildArguments{} },
		func() function.Function { return parseSSHOptions{} },
	}
}

// anySet exists because HCL cannot tell an unknown value from a null one, and count must be known at plan.
// It takes a list because OpenTofu cannot pass a null argument to a provider's function.
type anySet struct{}

func (anySet) Metadata(_ context.Context, _ function.MetadataRequest, resp *function.MetadataResponse) {
	resp.Name = "any_set"
}

func (anySet) Definition(_ context.Context, _ function.DefinitionRequest, resp *function.DefinitionResponse) {
	resp.Definition = function.Definition{
		Summary: "Says whether any of some strings is set, even before it is known",
		MarkdownDescription: "Returns `false` if all the strings are null. One that is not known until apply " +
			"counts as set, and must not turn out to be null.",
		Parameters: []function.Parameter{function.ListParameter{
			Name:                "values",
			MarkdownDescription: "Strings, each of which may be null or unknown.",
			ElementType:         types.StringType,
			AllowUnknownValues:  true,
		}},
		Return: function.BoolReturn{},
	}
}

func (anySet) Run(ctx context.Context, req function.RunRequest, resp *function.RunResponse) {
	var values types.List
	if resp.Error = req.Arguments.Get(ctx, &values); resp.Error != nil {
		return
	}
	result := types.BoolUnknown()
	if !values.IsUnknown() {
		isSet := func(value attr.Value) bool { return !value.IsNull() }
		result = types.BoolValue(slices.ContainsFunc(values.Elements(), isSet))
	}
	resp.Error = resp.Result.Set(ctx, result)
}

var stringList = types.ListType{ElemType: types.StringType}

type parseRebuildArguments struct{}

var rebuildArgumentsType = map[string]attr.Type{
	"nix_arguments":  stringList,
	"remote_build":   types.BoolType,
	"specialisation": types.StringType,
}

func (parseRebuildArguments) Metadata(_ context.Context, _ function.MetadataRequest, resp *function.MetadataResponse) {
	resp.Name = "parse_rebuild_arguments"
}

func (parseRebuildArguments) Definition(
	_ context.Context, _ function.DefinitionRequest, resp *function.DefinitionResponse,
) {
	resp.Definition = function.Definition{
		Summary: "Says what arguments for nixos-rebuild imply",
		MarkdownDescription: "Returns `nix_arguments`, the flags that `cloudless_nixos_system` needs to arrive " +
			"at the same system as `nixos-rebuild`; `remote_build`, which is `true` with a `--build-host`; " +
			"and `specialisation`, or null. " +
			"Fails on flags that would make the host differ from the plan, such as `--rollback`.",
		Parameters: []function.Parameter{function.ListParameter{
			Name:                "arguments",
			MarkdownDescription: "Arguments for `nixos-rebuild`, one word an item. A flag's value may be unknown.",
			ElementType:         types.StringType,
			AllowUnknownValues:  true,
		}},
		Return: function.ObjectReturn{AttributeTypes: rebuildArgumentsType},
	}
}

// unknownWord stands for an unknown argument. The address of a build host is
// often one, and must not keep the system from being evaluated at plan.
const unknownWord = "\x00unknown"

func (parseRebuildArguments) Run(ctx context.Context, req function.RunRequest, resp *function.RunResponse) {
	var list types.List
	if resp.Error = req.Arguments.Get(ctx, &list); resp.Error != nil {
		return
	}
	var words []string
	for _, element := range list.Elements() {
		if word := element.(types.String); word.IsUnknown() {
			words = append(words, unknownWord)
		} else {
			words = append(words, word.ValueString())
		}
	}

	parsed, err := rebuild.ParseArguments(words)
	switch {
	case list.IsUnknown(), err != nil && slices.Contains(words, unknownWord):
		resp.Error = resp.Result.Set(ctx, types.ObjectUnknown(rebuildArgumentsType))
	case err != nil:
		resp.Error = function.NewArgumentFuncError(0, err.Error())
	default:
		specialisation := types.StringNull()
		if parsed.Specialisation != "" {
			specialisation = wordValue(parsed.Specialisation)
		}
		resp.Error = resp.Result.Set(ctx, types.ObjectValueMust(rebuildArgumentsType, map[string]attr.Value{
			"nix_arguments":  wordList(parsed.Nix),
			"remote_build":   types.BoolValue(parsed.BuildHost != ""),
			"specialisation": specialisation,
		}))
	}
}

func wordValue(word string) types.String {
	if word == unknownWord {
		return types.StringUnknown()
	}
	return types.StringValue(word)
}

func wordList(words []string) types.List {
	values := make([]attr.Value, len(words))
	for i, word := range words {
		values[i] = wordValue(word)
	}
	return types.ListValueMust(types.StringType, values)
}

type parseSSHOptions struct{}

var sshOptionsType = map[string]attr.Type{"options": stringList, "config_file": types.StringType}

func (parseSSHOptions) Metadata(_ context.Context, _ function.MetadataRequest, resp *function.MetadataResponse) {
	resp.Name = "parse_ssh_options"
}

func (parseSSHOptions) Definition(_ context.Context, _ function.DefinitionRequest, resp *function.DefinitionResponse) {
	resp.Definition = function.Definition{
		Summary: "Turns a command line for ssh into settings",
		MarkdownDescription: "Returns `options` and `config_file` (null without `-F`), " +
			"for the `ssh` argument of a deployment. " +
			"Flags such as `-p`, `-i`, `-l` and `-J` become the options that they stand for.",
		Parameters: []function.Parameter{function.StringParameter{
			Name:                "options",
			MarkdownDescription: "Flags as in `NIX_SSHOPTS`, such as `-p 2222 -o ConnectTimeout=5`.",
		}},
		Return: function.ObjectReturn{AttributeTypes: sshOptionsType},
	}
}

func (parseSSHOptions) Run(ctx context.Context, req function.RunRequest, resp *function.RunResponse) {
	var text string
	if resp.Error = req.Arguments.Get(ctx, &text); resp.Error != nil {
		return
	}
	parsed, err := rebuild.ParseSSHOptions(strings.TrimPrefix(text, "\ufeff"))
	if err != nil {
		resp.Error = function.NewArgumentFuncError(0, err.Error())
		return
	}
	configFile := types.StringNull()
	if parsed.ConfigFile != "" {
		configFile = types.StringValue(parsed.ConfigFile)
	}
	resp.Error = resp.Result.Set(ctx, types.ObjectValueMust(sshOptionsType, map[string]attr.Value{
		"options":     wordList(parsed.Options),
		"config_file": configFile,
	}))
}
