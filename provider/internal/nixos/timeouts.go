package nixos

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework-timeouts/resource/timeouts"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
)

// timeoutsBlock is a block, not an attribute, so that every type of the provider spells it alike.
func timeoutsBlock(ctx context.Context, operations timeouts.Opts) map[string]schema.Block {
	block := timeouts.Block(ctx, operations).(schema.SingleNestedBlock)
	block.MarkdownDescription = "Time limits, waits for the host included."
	return map[string]schema.Block{"timeouts": block}
}
