package release_test

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testrepo"
)

// The CLIs link an absolute source for its first block, but copy it for the others. So only a second block shows
// whether the source includes the modules that modules/host calls.
func TestTheGuidesAbsoluteSourceServesSeveralBlocks(t *testing.T) {
	t.Parallel()
	root := testenv.Root(t)
	guide := testrepo.ReadFile(t, filepath.Join(root, "templates/guides/install.md.tmpl"))
	match := regexp.MustCompile("`/home/you/terraform-provider-cloudless(/[^`]*host)`").FindStringSubmatch(guide)
	if match == nil {
		t.Fatal("the guide gives no absolute source for modules/host")
	}
	var blocks strings.Builder
	for _, name := range []string{"a", "b"} {
		fmt.Fprintf(&blocks, `module %[1]q {
  source      = %[2]q
  name        = %[1]q
  region      = "DE"
  size        = "cpu-shared-2vcpu-2gb"
  ssh_key_ids = []
}
`, name, root+match[1])
	}
	for _, cli := range []string{"terraform", "tofu"} {
		file := testenv.WriteFile(t, filepath.Join(t.TempDir(), "main.tf"), blocks.String())
		testenv.Output(t, command(t, filepath.Dir(file), newUser(t).env(), cli, "get"))
	}
}
