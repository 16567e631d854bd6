package docs_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/hashicorp/terraform-plugin-framework/providerserver"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/provider"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

func checkAttributes(t *testing.T, parent string, attributes []*tfprotov6.SchemaAttribute) {
	t.Helper()
	for _, attribute := range attributes {
		if attribute.Description == "" {
			t.Errorf("%s.%s has no description", parent, attribute.Name)
		}
		if attribute.NestedType != nil {
			checkAttributes(t, parent+"."+attribute.Name, attribute.NestedType.Attributes)
		}
	}
}

func checkBlock(t *testing.T, name string, block *tfprotov6.SchemaBlock) {
	t.Helper()
	if block.Description == "" {
		t.Errorf("%s has no description", name)
	}
	checkAttributes(t, name, block.Attributes)
	for _, nested := range block.BlockTypes {
		checkBlock(t, name+"."+nested.TypeName, nested.Block)
	}
}

func TestEveryTypeHasDescriptionsAndAnExample(t *testing.T) {
	server := providerserver.NewProtocol6(provider.New())()
	schemas, err := server.GetProviderSchema(t.Context(), &tfprotov6.GetProviderSchemaRequest{})
	testenv.Must(t, err)
	needExample := func(parts ...string) {
		if _, err := os.Stat(filepath.Join(testenv.Root(t), "examples", filepath.Join(parts...))); err != nil {
			t.Error(err)
		}
	}
	checkBlock(t, "provider", schemas.Provider.Block)
	for name, schema := range schemas.ResourceSchemas {
		checkBlock(t, name, schema.Block)
		needExample("resources", name, "resource.tf")
		needExample("resources", name, "import.sh")
	}
	for name, schema := range schemas.DataSourceSchemas {
		checkBlock(t, "data."+name, schema.Block)
		needExample("data-sources", name, "data-source.tf")
	}
	for name, schema := range schemas.ListResourceSchemas {
		checkBlock(t, "list."+name, schema.Block)
		needExample("list-resources", name, "list-resource.tfquery.hcl")
	}
	for name, action := range schemas.ActionSchemas {
		checkBlock(t, "action."+name, action.Schema.Block)
		needExample("actions", name, "action.tf")
	}
	for name := range schemas.Functions {
		needExample("functions", name, "function.tf")
	}
}
