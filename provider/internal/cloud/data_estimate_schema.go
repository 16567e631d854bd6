package cloud

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/datasource"
	"github.com/hashicorp/terraform-plugin-framework/datasource/schema"
	"github.com/hashicorp/terraform-plugin-framework/types"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
)

func (*estimateDataSource) Schema(_ context.Context, _ datasource.SchemaRequest, resp *datasource.SchemaResponse) {
	existing := func(description string) schema.Attribute {
		return schema.StringAttribute{MarkdownDescription: description, Optional: true, Validators: idRule.optional()}
	}
	result := func(description string) schema.Attribute {
		return schema.StringAttribute{MarkdownDescription: description, Computed: true}
	}
	resp.Schema = schema.Schema{
		MarkdownDescription: "Asks Fluence what a VM would cost with its disks and address. It creates and reserves nothing. " +
			"Describe what does not exist yet by its size, not by a reference to its resource, and the cost is known at plan. Amounts are exact decimals.",
		Attributes: map[string]schema.Attribute{
			"cluster_id":       schema.StringAttribute{MarkdownDescription: "ID of the cluster.", Required: true, Validators: idRule.required()},
			"configuration_id": schema.StringAttribute{MarkdownDescription: "ID of the size.", Required: true, Validators: idRule.required()},
			"name":             schema.StringAttribute{MarkdownDescription: "Name of the VM. It does not affect the cost.", Optional: true, Validators: nameRule.optional()},
			"ssh_key_ids": schema.ListAttribute{
				MarkdownDescription: "IDs of the VM's keys. They do not affect the cost.", Optional: true, ElementType: types.StringType, Validators: idRule.each(),
			},
			"required": schema.BoolAttribute{
				MarkdownDescription: "With `false`, a VM that Fluence declines to price, such as one of a withdrawn size, gives null amounts and a `refusal` " +
					"instead of an error. Defaults to `true`.",
				Optional: true,
			},
			"hourly_total":        result("Cost of an hour."),
			"hourly_incremental":  result("Cost of an hour without the disks and the address that are billed already."),
			"monthly_total":       result("`hourly_total` for 730 hours."),
			"monthly_incremental": result("`hourly_incremental` for 730 hours."),
			"currency":            result("Currency of the amounts: `USD`."),
			"calculated_at":       result("When Fluence made the estimate, in RFC 3339 form. It changes with every plan."),
			"refusal":             result("Why there is no estimate, or null."),
		},
		Blocks: map[string]schema.Block{
			"boot_disk": schema.SingleNestedBlock{
				MarkdownDescription: "The boot disk. Without this block it is a new one of 25 GB.",
				Attributes: map[string]schema.Attribute{
					"storage_id": existing("ID of an existing boot disk. With it, the other arguments are ignored."),
					"volume_gb":  schema.Int64Attribute{MarkdownDescription: "Size of a new disk in GB, 25 or more. Defaults to 25.", Optional: true, Validators: sizeValidators(fluence.MinBootDiskGB)},
					"image_id":   schema.StringAttribute{MarkdownDescription: "ID or slug of a catalog image. Leave it out for an image URL: Fluence lists no price for images.", Optional: true},
				},
			},
			"data_disk": schema.ListNestedBlock{
				MarkdownDescription: "A data disk.",
				NestedObject: schema.NestedBlockObject{Attributes: map[string]schema.Attribute{
					"storage_id": existing("ID of an existing disk. With it, the other arguments are ignored."),
					"volume_gb":  schema.Int64Attribute{MarkdownDescription: "Size of a new disk in GB.", Optional: true, Validators: sizeValidators(1)},
					"replicated": schema.BoolAttribute{MarkdownDescription: "Whether a new disk is replicated. Defaults to `false`.", Optional: true},
				}},
			},
			"network_interface": schema.ListNestedBlock{
				MarkdownDescription: "A network interface. Only a public one costs anything, and a VM has at most one of those.",
				NestedObject: schema.NestedBlockObject{Attributes: map[string]schema.Attribute{
					"type": schema.StringAttribute{
						MarkdownDescription: "`private` or `public`.", Required: true,
						Validators: oneOf(fluence.Private, fluence.Public),
					},
					"public_ip_id": existing("ID of an existing address. Without it, a public interface is priced with a new one."),
					"subnet_id":    existing("ID of a private interface's subnet. Defaults to the cluster's default subnet."),
					"address_type": schema.StringAttribute{MarkdownDescription: "Type of a new address: `V4`.", Optional: true, Validators: oneOf("V4")},
					"default":      schema.BoolAttribute{MarkdownDescription: "Whether this is the default interface. It does not affect the cost.", Optional: true},
				}},
			},
		},
	}
}
