package operator

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/hashicorp/hcl/v2/hclwrite"
	"github.com/zclconf/go-cty/cty"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/termtext"
)

const importHeader = `# The account has these objects, and the state does not. Remove the block of any that another
# configuration manages, since destroy deletes what is imported.
# "plan -generate-config-out=imported.tf" writes a resource for each of the others.
`

// importBlocks returns a configuration file that imports the strays. account has the VMs that they are attached to.
func importBlocks(strays []billLine, account []fluence.Item) string {
	if len(strays) == 0 {
		return ""
	}
	names := map[string]string{}
	for _, item := range account {
		names[fluence.NormalID(item.ID)] = item.Name
	}
	var file strings.Builder
	file.WriteString(importHeader)
	for _, stray := range strays {
		fmt.Fprintf(&file, "\n# %s\nimport {\n  to = %s.%s\n  id = %s\n}\n",
			termtext.Printable(describeStray(stray, names)), stray.resourceType(), importLabel(stray.Object),
			hclwrite.TokensForValue(cty.StringVal(stray.ID)).Bytes())
	}
	return file.String()
}

// describeStray says what helps to decide between importing an object and deleting it.
func describeStray(stray billLine, names map[string]string) string {
	var facts []string
	switch {
	case !stray.Kind.Billed():
		facts = append(facts, "free")
	case stray.Hourly.Valid:
		facts = append(facts, stray.monthly().StringFixed(2)+" USD a month")
	default:
		facts = append(facts, "no price")
	}
	if stray.Status != "" && !stray.Status.Usable() {
		facts = append(facts, "status "+string(stray.Status))
	}
	for _, id := range stray.VMIDs {
		if name, exists := names[fluence.NormalID(id)]; exists {
			facts = append(facts, "attached to VM "+name)
		}
	}
	if stray.CreatedAt != "" {
		facts = append(facts, "created "+stray.CreatedAt)
	}
	return stray.Name + ": " + strings.Join(facts, ", ")
}

var notInLabel = regexp.MustCompile(`[^A-Za-z0-9_]+`)

// importLabel names the resource for an object. Names are not unique, and an import into a resource that the
// configuration has for something else could replace the object, so the label ends as the object's ID does.
func importLabel(o fluence.Object) string {
	const idDigits = 8
	id := fluence.NormalID(o.ID)
	label := notInLabel.ReplaceAllString(o.Name+"_"+id[max(0, len(id)-idDigits):], "_")
	if label[0] >= '0' && label[0] <= '9' {
		return "_" + label
	}
	return label
}
