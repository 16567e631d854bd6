package cloud

import (
	"context"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/list"
	"github.com/hashicorp/terraform-plugin-framework/list/schema"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
)

// A listResource answers `terraform query` for one kind. It shares its name and identity with the resource.
type listResource[T accountObject, M fmt.Stringer] struct {
	kind   *discoverable[T, M]
	client *fluence.Client // nil while the provider's settings are unknown
}

var _ list.ListResourceWithConfigure = (*listResource[fluence.VPC, foundObject])(nil)

func (k *discoverable[T, M]) newListResource() list.ListResource { return &listResource[T, M]{kind: k} }

func (l *listResource[T, M]) Metadata(
	_ context.Context, req resource.MetadataRequest, resp *resource.MetadataResponse,
) {
	resp.TypeName = req.ProviderTypeName + "_" + l.kind.typeName
}

func (l *listResource[T, M]) Configure(
	_ context.Context, req resource.ConfigureRequest, resp *resource.ConfigureResponse,
) {
	_, l.client = connect(req.ProviderData, &resp.Diagnostics)
}

func (l *listResource[T, M]) ListResourceConfigSchema(
	_ context.Context, _ list.ListResourceSchemaRequest, resp *list.ListResourceSchemaResponse,
) {
	attributes := map[string]schema.Attribute{
		"name_regex": schema.StringAttribute{
			MarkdownDescription: nameRegexDescription, Optional: true, Validators: regexRule.optional(),
		},
	}
	for name, argument := range filterLists {
		attributes[name] = schema.ListAttribute{
			MarkdownDescription: argument.description, Optional: true, ElementType: types.StringType,
			Validators: argument.validators,
		}
	}
	if l.kind.attached != nil {
		attributes["attached"] = schema.BoolAttribute{MarkdownDescription: attachedDescription, Optional: true}
	}
	resp.Schema = schema.Schema{
		MarkdownDescription: "Lists the account's " + l.kind.noun + "s for `terraform query`, whether or not a state " +
			"has them." + filterDescription,
		Attributes: attributes,
	}
}

func (l *listResource[T, M]) List(ctx context.Context, req list.ListRequest, stream *list.ListResultsStream) {
	action := "list " + l.kind.noun + "s"
	var diags diag.Diagnostics
	f := l.kind.readFilter(ctx, req.Config, &diags)
	if l.client == nil {
		failed(&diags, action, errUnknownSettings)
	}
	if diags.HasError() {
		stream.Results = list.ListResultsStreamDiagnostics(diags)
		return
	}

	stream.Results = func(push func(list.ListResult) bool) {
		var count int64
		for item, err := range l.kind.each(l.client, ctx) {
			if failed(&diags, action, err) {
				push(list.ListResult{Diagnostics: diags})
				return
			}
			if !l.kind.passes(f, item) {
				continue
			}
			count++
			if !push(l.result(ctx, req, item)) || count == req.Limit {
				return
			}
		}
	}
}

func (l *listResource[T, M]) result(ctx context.Context, req list.ListRequest, item T) list.ListResult {
	o := item.Common()
	result := req.NewListResult(ctx)
	result.DisplayName = fluence.Printable(fmt.Sprintf("%s (%s)", o.Name, o.Status))
	identify(ctx, result.Identity, text(o.ID), &result.Diagnostics)
	if req.IncludeResource {
		result.Diagnostics.Append(result.Resource.SetAttribute(ctx, path.Root("id"), o.ID)...)
		result.Diagnostics.Append(l.kind.observe(ctx, l.client, item, result.Resource)...)
	}
	return result
}
