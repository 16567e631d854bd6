package cloud

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework-timeouts/resource/timeouts"
	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/boolplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/listplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"
)

// resourceSchema adds what every resource has to a schema.
func resourceSchema(ctx context.Context, s schema.Schema) schema.Schema {
	if s.Attributes["id"] == nil {
		s.Attributes["id"] = stableText("ID that Fluence gave it.")
	}
	if s.Blocks == nil {
		s.Blocks = map[string]schema.Block{}
	}
	describe := func(operation string) string {
		return "How long " + operation + " may take, such as `45s` or `1h`. Defaults to `30m`."
	}
	block := timeouts.Block(ctx, timeouts.Opts{
		Create: true, CreateDescription: describe("creating it"),
		Read: true, ReadDescription: describe("a refresh"),
		Update: true, UpdateDescription: describe("a change"),
		Delete: true, DeleteDescription: describe("destroying it"),
	}).(schema.SingleNestedBlock)
	block.MarkdownDescription = "Time limits, waits and retries included."
	s.Blocks["timeouts"] = block
	return s
}

func requiredText(description string, validators []validator.String) schema.StringAttribute {
	return schema.StringAttribute{MarkdownDescription: description, Required: true, Validators: validators}
}

func optionalText(description string, validators []validator.String) schema.StringAttribute {
	return schema.StringAttribute{MarkdownDescription: description, Optional: true, Validators: validators}
}

// plannedText is an argument that, left out, gets its value from the resource's ModifyPlan.
func plannedText(description string, validators []validator.String) schema.StringAttribute {
	a := optionalText(description, validators)
	a.Computed = true
	return a
}

// derivedText is an argument that, left out, is filled in once and then stays.
func derivedText(description string, validators []validator.String) schema.StringAttribute {
	a := stableText(description)
	a.Optional = true
	a.Validators = validators
	return a
}

// stableText is a result that an update leaves as it is, unless the resource's ModifyPlan says otherwise.
func stableText(description string) schema.StringAttribute {
	a := resultText(description)
	a.PlanModifiers = []planmodifier.String{stringplanmodifier.UseStateForUnknown()}
	return a
}

func resultText(description string) schema.StringAttribute {
	return schema.StringAttribute{MarkdownDescription: description, Computed: true}
}

func resultTexts(description string) schema.ListAttribute {
	return schema.ListAttribute{MarkdownDescription: description, Computed: true, ElementType: types.StringType}
}

// stableTexts is stableText for a list.
func stableTexts(description string) schema.ListAttribute {
	a := resultTexts(description)
	a.PlanModifiers = []planmodifier.List{listplanmodifier.UseStateForUnknown()}
	return a
}

// stableBool is stableText for a bool.
func stableBool(description string) schema.BoolAttribute {
	return schema.BoolAttribute{
		MarkdownDescription: description, Computed: true,
		PlanModifiers: []planmodifier.Bool{boolplanmodifier.UseStateForUnknown()},
	}
}

// semantic gives an argument the type whose equal spellings change nothing, in a refresh or in a plan.
func semantic[E equivalence](a schema.StringAttribute) schema.StringAttribute {
	a.CustomType = semanticType[E]{}
	a.PlanModifiers = append(a.PlanModifiers, keepEquivalent[E]{})
	return a
}

// immutable makes a change of an argument replace the resource. One that is left out or empty asks for no change.
func immutable[E equivalence](a schema.StringAttribute) schema.StringAttribute {
	const description = "A change forces a replacement."
	changed := func(
		_ context.Context, req planmodifier.StringRequest, resp *stringplanmodifier.RequiresReplaceIfFuncResponse,
	) {
		resp.RequiresReplace = differs[E](req.ConfigValue, req.StateValue)
	}
	a.PlanModifiers = append(a.PlanModifiers, stringplanmodifier.RequiresReplaceIf(changed, description, description))
	return a
}

// immutableID is an argument that names another object, for which a resource is made once.
func immutableID(a schema.StringAttribute) schema.StringAttribute {
	return immutable[sameID](semantic[sameID](a))
}

func oneOf(values ...string) []validator.String {
	return []validator.String{stringvalidator.OneOf(values...)}
}

const nameFormat = "1 to 25 lower-case letters, digits or inner hyphens."

var (
	nameAttribute    = requiredText("Name: "+nameFormat+" Changes in place.", nameRule.required())
	clusterAttribute = immutableID(requiredText("ID of the cluster. A change forces a replacement.", idRule.required()))
	statusAttribute  = resultText("Status at the last refresh, such as `ready` or `failed`.")
	userIDAttribute  = stableText(
		"ID of the account. Null with an API key that cannot read it, such as one from the console.")
	createdAtAttribute = stableText("Time of creation, in RFC 3339.")
)
