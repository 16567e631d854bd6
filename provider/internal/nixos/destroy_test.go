package nixos

import (
	"strings"
	"testing"
)

func TestADestroyIsToldFromOtherCommands(t *testing.T) {
	for command, want := range map[string]bool{
		"terraform destroy -auto-approve":       true,
		"tofu -chdir=infra destroy":             true,
		"terraform plan -out=saved -destroy":    true,
		"terraform apply --destroy=true":        true,
		"terraform apply -destroy=false":        false,
		"terraform apply destroy":               false,
		"terraform -chdir=destroy plan":         false,
		"terraform plan -out destroy -var a=-b": false,
		"destroy":                               false,
		"":                                      false,
	} {
		if got := asksForDestroy(strings.Fields(command)); got != want {
			t.Errorf("asksForDestroy(%q) = %t", command, got)
		}
	}
}
