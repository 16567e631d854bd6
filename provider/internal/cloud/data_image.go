package cloud

import (
	"cmp"
	"context"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/datasource/schema"
	"github.com/hashicorp/terraform-plugin-framework/path"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
)

type catalogImageModel struct {
	ID           string `tfsdk:"id"`
	Slug         string `tfsdk:"slug"`
	Name         string `tfsdk:"name"`
	Distribution string `tfsdk:"distribution"`
	IsDefault    bool   `tfsdk:"is_default"`
	Username     string `tfsdk:"username"`
	BootMode     string `tfsdk:"boot_mode"`
	CreatedAt    string `tfsdk:"created_at"`
	UpdatedAt    string `tfsdk:"updated_at"`
	DownloadURL  string `tfsdk:"download_url"`
	IconURL      string `tfsdk:"icon_url"`
}

func newCatalogImageModel(i fluence.Image) catalogImageModel {
	return catalogImageModel{
		ID: i.ID, Slug: i.Slug, Name: i.Name, Distribution: i.Distribution, IsDefault: i.IsDefault,
		Username: i.Username, BootMode: i.BootMode, CreatedAt: i.CreatedAt, UpdatedAt: i.UpdatedAt,
		// A slug outlasts a rebuild of its image, which would otherwise replace every disk made from it.
		DownloadURL: cmp.Or(i.Slug, i.ID),
	}
}

func (m catalogImageModel) String() string {
	return fmt.Sprintf("slug = %q, name = %q, distribution = %q", m.Slug, m.Name, m.Distribution)
}

func catalogImageAttributes(searchable bool) map[string]schema.Attribute {
	return map[string]schema.Attribute{
		"id": schema.StringAttribute{
			MarkdownDescription: "ID of the image, for `image_id` or `os_image`.",
			Optional:            searchable,
			Computed:            true,
			Validators:          idRule.optional(),
		},
		"slug": schema.StringAttribute{
			MarkdownDescription: "Short name, such as `ubuntu-24-04-x64`. `os_image` accepts it too.",
			Optional:            searchable,
			Computed:            true,
		},
		"name": schema.StringAttribute{
			MarkdownDescription: "Name of the image.",
			Optional:            searchable,
			Computed:            true,
		},
		"distribution": schema.StringAttribute{
			MarkdownDescription: "Name of the distribution, such as `Ubuntu`.",
			Optional:            searchable,
			Computed:            true,
		},
		"is_default": schema.BoolAttribute{
			MarkdownDescription: "Whether this is Fluence's default image.",
			Optional:            searchable,
			Computed:            true,
		},
		"username":   computedString("User that the VM's SSH keys log in as."),
		"boot_mode":  computedString("Firmware that the image boots with: `BIOS` or `EFI`."),
		"created_at": computedString("When the image was added, in RFC 3339 form."),
		"updated_at": computedString("When the image last changed, in RFC 3339 form."),
		"download_url": schema.StringAttribute{
			MarkdownDescription: "Not a URL: it holds the slug, which `os_image` accepts.", Computed: true,
			DeprecationMessage: "Fluence no longer gives the URL of an image. Use slug or id.",
		},
		"icon_url": schema.StringAttribute{
			MarkdownDescription: "Always empty.", Computed: true,
			DeprecationMessage: "Fluence no longer gives icons.",
		},
	}
}

type imageDataSource struct{ dataSource }

var _ datasource.DataSourceWithConfigure = (*imageDataSource)(nil)

func (*imageDataSource) Metadata(_ context.Context, req datasource.MetadataRequest, resp *datasource.MetadataResponse) {
	resp.TypeName = req.ProviderTypeName + "_default_image"
}

func (*imageDataSource) Schema(_ context.Context, _ datasource.SchemaRequest, resp *datasource.SchemaResponse) {
	resp.Schema = schema.Schema{
		MarkdownDescription: "Finds the one image in Fluence's catalog that matches every argument, ignoring letter " +
			"case. None or several is an error that lists the candidates.",
		Attributes: catalogImageAttributes(true),
	}
}

func (d *imageDataSource) Read(ctx context.Context, req datasource.ReadRequest, resp *datasource.ReadResponse) {
	if !d.connected(&resp.Diagnostics) {
		return
	}
	images, err := d.client.Images(ctx)
	if !failed(&resp.Diagnostics, "list images", err) {
		readOne(ctx, req, resp, "image", modelsOf(images, newCatalogImageModel))
	}
}

type imagesDataSource struct{ dataSource }

var _ datasource.DataSourceWithConfigure = (*imagesDataSource)(nil)

func (*imagesDataSource) Metadata(
	_ context.Context, req datasource.MetadataRequest, resp *datasource.MetadataResponse,
) {
	resp.TypeName = req.ProviderTypeName + "_default_images"
}

func (*imagesDataSource) Schema(_ context.Context, _ datasource.SchemaRequest, resp *datasource.SchemaResponse) {
	resp.Schema = schema.Schema{
		MarkdownDescription: "Lists the images in Fluence's catalog.",
		Attributes: map[string]schema.Attribute{
			"images": resultList("The images, in the API's order.", catalogImageAttributes(false)),
		},
	}
}

func (d *imagesDataSource) Read(ctx context.Context, _ datasource.ReadRequest, resp *datasource.ReadResponse) {
	if !d.connected(&resp.Diagnostics) {
		return
	}
	images, err := d.client.Images(ctx)
	if !failed(&resp.Diagnostics, "list images", err) {
		resp.Diagnostics.Append(resp.State.SetAttribute(ctx, path.Root("images"), modelsOf(images, newCatalogImageModel))...)
	}
}
