package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

func read(t *testing.T, source string) (module, error) {
	t.Helper()
	return readModule(filepath.Dir(testenv.WriteFile(t, filepath.Join(t.TempDir(), "web", "main.tf"), source)))
}

func TestPageListsInputsAndOutputs(t *testing.T) {
	m, err := read(t, `# Serves pages.
variable "name" {
  description = "One | two."
  type        = string
}
variable "ssh" {
  description = "Login."
  type = object({
    user = string
  })
  default = null
}
output "url" {
  description = "Where."
  value       = var.name
}
`)
	testenv.Must(t, err)
	for _, want := range []string{
		"# Module `web`\n\nServes pages.\n",
		"| `name` | `string` | required | One \\| two. |\n",
		"| `ssh` | [below](#type-of-ssh) | `null` | Login. |\n",
		"```\nobject({\n  user = string\n})\n```",
		"| `url` | Where. |\n",
	} {
		if !strings.Contains(m.page(), want) {
			t.Errorf("the page lacks %q:\n%s", want, m.page())
		}
	}
}

func TestUndocumentedModuleIsRefused(t *testing.T) {
	for source, want := range map[string]string{
		"locals {}":                                    "must open with a comment",
		"# A.\nvariable \"a\" { type = string }":       "has no description",
		"# A.\nvariable \"a\" { description = \"A\" }": "has no type",
	} {
		if _, err := read(t, source); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: err = %v, want %q", source, err, want)
		}
	}
}
