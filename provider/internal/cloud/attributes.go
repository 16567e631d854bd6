package cloud

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework-timeouts/resource/timeouts"
	"github.com/hashicorp/terraform-plugin-framework-validators/stringvalidator"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/planmodifier"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema/stringplanmodifier"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"
)

// resourceSchema adds what every resource has to a schema.
func resourceSchema(ctx context.Context, s schema.Schema) schema.Schema {
	if s.Attributes["id"] == nil {
		s.Attributes["id"] = constant("ID that Fluence gave it.")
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

// derivedText is an argument that, left out, is filled in once and then stays.
func derivedText(description string, validators []validator.String) schema.StringAttribute {
	a := constant(description)
	a.Optional, a.Validators = true, validators
	return a
}

// constant is a result that no update can change.
func constant(description string) schema.StringAttribute {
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

func oneOf(values ...string) []validator.String {
	return []validator.String{stringvalidator.OneOf(values...)}
}

const nameFormat = "1 to 25 lower-case letters, digits or inner hyphens."

var (
	nameAttribute      = requiredText("Name: "+nameFormat+" Changes in place.", nameRule.required())
	clusterAttribute   = requiredText("ID of the cluster. A change forces a replacement.", idRule.required())
	statusAttribute    = resultText("Status at the last refresh, such as `ready` or `failed`.")
	userIDAttribute    = constant("ID of the account. Null if the API key cannot read it, as one made in the console cannot.")
	createdAtAttribute = constant("Time of creation, in RFC 3339.")
)
