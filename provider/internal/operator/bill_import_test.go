package operator

import (
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"pgregory.net/rapid"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
)

// The API declares no rule for the name of an SSH key.
func TestAnyNameGivesExactlyOneImportBlock(t *testing.T) {
	const id = "0b6f6c1e-5d0a-4c58-9a4e-3f1d2c7b8a90"
	awkward := rapid.SampledFrom([]string{"", "2nd", "me@laptop", "a\nimport {}", "${var.x}", "\x1b[2J", "\xff"})
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.OneOf(awkward, rapid.String()).Draw(t, "name")
		key := fluence.Item{Kind: fluence.KindSSHKey, Object: fluence.Object{ID: id, Name: name}}
		text := importBlocks([]billLine{{Item: key}}, nil)
		file, diags := hclsyntax.ParseConfig([]byte(text), "strays.tf", hcl.InitialPos)
		blocks := file.Body.(*hclsyntax.Body).Blocks
		if diags.HasErrors() || len(blocks) != 1 {
			t.Fatalf("%v:\n%s", diags, text)
		}
		to, diags := hcl.AbsTraversalForExpr(blocks[0].Body.Attributes["to"].Expr)
		if diags.HasErrors() || len(to) != 2 || to.RootName() != "cloudless_ssh_key" {
			t.Errorf("%v:\n%s", diags, text)
		}
	})
}
