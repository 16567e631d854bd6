package cloud

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/datasource/schema"
	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/schema/validator"
	"github.com/hashicorp/terraform-plugin-framework/types"
	"golang.org/x/sync/errgroup"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
)

// completionsAtOnce bounds the requests that one data source has under way. It is Terraform's default parallelism.
const completionsAtOnce = 10

// foundObject is the part of a data source's model that every kind has.
type foundObject struct {
	ID        string       `tfsdk:"id"`
	Name      string       `tfsdk:"name"`
	ClusterID string       `tfsdk:"cluster_id"`
	Status    string       `tfsdk:"status"`
	CreatedAt types.String `tfsdk:"created_at"`
}

func newFoundObject(o fluence.Object) foundObject {
	return foundObject{
		ID: o.ID, Name: o.Name, ClusterID: o.ClusterID, Status: string(o.Status), CreatedAt: text(o.CreatedAt),
	}
}

func (m foundObject) String() string {
	return fmt.Sprintf("name = %q, id = %q, cluster_id = %q", m.Name, m.ID, m.ClusterID)
}

// attributes returns the attributes of one object, all as results.
func (k *discoverable[T, M]) attributes() map[string]schema.Attribute {
	attributes := map[string]schema.Attribute{
		"id":         computedString("ID of the " + k.noun + "."),
		"name":       computedString("Its name."),
		"cluster_id": computedString("ID of its cluster."),
		"status":     computedString("Its status, as Fluence spells it."),
		"created_at": computedString("Time of creation, in RFC 3339."),
	}
	for name, description := range k.keys {
		attributes[name] = computedString(description)
	}
	maps.Copy(attributes, k.results)
	return attributes
}

// find returns the objects that pass a filter, by name and then by ID, since the API promises no order.
func (k *discoverable[T, M]) find(ctx context.Context, client *fluence.Client, f filter, diags *diag.Diagnostics) []T {
	var found []T
	for item, err := range k.each(client, ctx) {
		if failed(diags, "list "+k.noun+"s", err) {
			return nil
		}
		if k.passes(f, item) {
			found = append(found, item)
		}
	}
	slices.SortFunc(found, func(a, b T) int {
		return cmp.Or(cmp.Compare(a.Common().Name, b.Common().Name), cmp.Compare(a.Common().ID, b.Common().ID))
	})
	return found
}

// describeAll returns a model for each object. Only the chosen ones are completed.
func (k *discoverable[T, M]) describeAll(
	ctx context.Context, client *fluence.Client, items []T, chosen func(fluence.Object) bool, diags *diag.Diagnostics,
) []M {
	models := modelsOf(items, k.describe)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(completionsAtOnce)
	for i, item := range items {
		if k.complete != nil && chosen(item.Common()) {
			// An object that has gone since it was listed keeps what the list said.
			group.Go(func() error { return fluence.IgnoreGone(k.complete(ctx, client, item, &models[i])) })
		}
	}
	failed(diags, "read the "+k.noun+"s", group.Wait())
	return models
}

// A finder is the data source for one object.
type finder[T accountObject, M fmt.Stringer] struct {
	dataSource
	kind *discoverable[T, M]
}

var (
	_ datasource.DataSourceWithConfigure      = (*finder[fluence.VPC, foundObject])(nil)
	_ datasource.DataSourceWithValidateConfig = (*finder[fluence.VPC, foundObject])(nil)
)

func (k *discoverable[T, M]) newFinder() datasource.DataSource { return &finder[T, M]{kind: k} }

func (d *finder[T, M]) Metadata(_ context.Context, req datasource.MetadataRequest, resp *datasource.MetadataResponse) {
	resp.TypeName = req.ProviderTypeName + "_" + d.kind.typeName
}

func (d *finder[T, M]) Schema(_ context.Context, _ datasource.SchemaRequest, resp *datasource.SchemaResponse) {
	argument := func(description string, validators []validator.String) schema.Attribute {
		return schema.StringAttribute{
			MarkdownDescription: description, Optional: true, Computed: true, Validators: validators,
		}
	}
	attributes := d.kind.attributes()
	attributes["id"] = argument("ID of the "+d.kind.noun+".", idRule.optional())
	attributes["name"] = argument("Its name. Letter case is ignored.", nil)
	attributes["cluster_id"] = argument("ID of its cluster.", idRule.optional())
	for name, description := range d.kind.keys {
		attributes[name] = argument(description, nil)
	}
	resp.Schema = schema.Schema{
		MarkdownDescription: "Finds the one " + d.kind.noun + " of the account that matches every argument. None or " +
			"several is an error that lists the candidates. Destroy leaves it alone.",
		Attributes: attributes,
	}
}

// ValidateConfig wants a key, since without one the result would be whichever object the account happens to hold.
func (d *finder[T, M]) ValidateConfig(
	ctx context.Context, req datasource.ValidateConfigRequest, resp *datasource.ValidateConfigResponse,
) {
	keys := append(slices.Sorted(maps.Keys(d.kind.keys)), "name")
	for _, name := range append(keys, "id") {
		var argument types.String
		resp.Diagnostics.Append(req.Config.GetAttribute(ctx, path.Root(name), &argument)...)
		if isGiven(argument) {
			return
		}
	}
	resp.Diagnostics.AddError("Missing argument", fmt.Sprintf(
		"Say which %s to find: set %s or id. To get them all, use cloudless_%ss.",
		d.kind.noun, strings.Join(keys, ", "), d.kind.typeName))
}

func (d *finder[T, M]) Read(ctx context.Context, req datasource.ReadRequest, resp *datasource.ReadResponse) {
	var id, name types.String
	resp.Diagnostics.Append(req.Config.GetAttribute(ctx, path.Root("id"), &id)...)
	resp.Diagnostics.Append(req.Config.GetAttribute(ctx, path.Root("name"), &name)...)
	if resp.Diagnostics.HasError() || !d.connected(&resp.Diagnostics) {
		return
	}
	mayMatch := func(o fluence.Object) bool { return passes(id, text(o.ID)) && passes(name, text(o.Name)) }
	items := d.kind.find(ctx, d.client, filter{}, &resp.Diagnostics)
	candidates := d.kind.describeAll(ctx, d.client, items, mayMatch, &resp.Diagnostics)
	if !resp.Diagnostics.HasError() {
		readOne(ctx, req, resp, d.kind.noun, candidates)
	}
}

// A lister is the data source for many objects.
type lister[T accountObject, M fmt.Stringer] struct {
	dataSource
	kind *discoverable[T, M]
}

var _ datasource.DataSourceWithConfigure = (*lister[fluence.VPC, foundObject])(nil)

func (k *discoverable[T, M]) newLister() datasource.DataSource { return &lister[T, M]{kind: k} }

func (d *lister[T, M]) plural() string { return d.kind.typeName + "s" }

func (d *lister[T, M]) Metadata(_ context.Context, req datasource.MetadataRequest, resp *datasource.MetadataResponse) {
	resp.TypeName = req.ProviderTypeName + "_" + d.plural()
}

func (d *lister[T, M]) Schema(_ context.Context, _ datasource.SchemaRequest, resp *datasource.SchemaResponse) {
	attributes := map[string]schema.Attribute{
		d.plural(): resultList("The matching "+d.kind.noun+"s, by name and then by ID.", d.kind.attributes()),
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
	if d.kind.attached != nil {
		attributes["attached"] = schema.BoolAttribute{MarkdownDescription: attachedDescription, Optional: true}
	}
	resp.Schema = schema.Schema{
		MarkdownDescription: "Lists the account's " + d.kind.noun + "s, whoever made them." + filterDescription,
		Attributes:          attributes,
	}
}

func (d *lister[T, M]) Read(ctx context.Context, req datasource.ReadRequest, resp *datasource.ReadResponse) {
	f := d.kind.readFilter(ctx, req.Config, &resp.Diagnostics)
	if resp.Diagnostics.HasError() || !d.connected(&resp.Diagnostics) {
		return
	}
	items := d.kind.find(ctx, d.client, f, &resp.Diagnostics)
	models := d.kind.describeAll(ctx, d.client, items, func(fluence.Object) bool { return true }, &resp.Diagnostics)
	if !resp.Diagnostics.HasError() {
		// The response starts as the configuration, so the arguments are there already.
		resp.Diagnostics.Append(resp.State.SetAttribute(ctx, path.Root(d.plural()), models)...)
	}
}
