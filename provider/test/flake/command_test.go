package flake_test

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/sandboxtest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testrepo"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/version"
)

// program prepares another program than the CLI, for the project's folder and user.
func (p *project) program(path string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(p.t.Context(), path, args...)
	cmd.Dir = p.dir
	cmd.Env = p.command().Env
	return cmd
}

func TestCommandComesWithCompletions(t *testing.T) {
	t.Parallel()
	equal(t, "the overlay's cloudless",
		resolve(t, pinned.downstream(t, "overlay-cloudless")), resolve(t, pinned.own(t, "cloudless")))

	for _, attribute := range []string{"cloudless", "terraform", "opentofu"} {
		build := pinned.own(t, attribute)
		out := testenv.Output(t, exec.CommandContext(t.Context(), filepath.Join(build, "bin", "cloudless"), "--version"))
		equal(t, "the version in "+attribute, out, "cloudless version "+version.String())
		for _, file := range []string{
			"bash-completion/completions/cloudless.bash",
			"fish/vendor_completions.d/cloudless.fish",
			"zsh/site-functions/_cloudless",
		} {
			contains(t, testrepo.ReadFile(t, filepath.Join(build, "share", file)), "__complete")
		}
	}
}

func TestCommandReadsTheStateThroughTheCLIBesideIt(t *testing.T) {
	onBothCLIs(t, func(t *testing.T, c cli) {
		p := c.project(t, pinned.own(t, c.attribute), cloudlessOnly+`
data "cloudless_cluster" "main" { region = "DE" }
resource "cloudless_public_ip" "kept" {
  name       = "kept"
  cluster_id = data.cloudless_cluster.main.id
}`)
		p.env = sandboxtest.Start(t, sandboxtest.Options{}).Env()
		p.run("init")
		p.run("apply", "-auto-approve")
		bill := func(build string) string {
			out, _ := p.program(filepath.Join(build, "bin", "cloudless"), "bill").CombinedOutput()
			return string(out)
		}
		// The user has no CLI on PATH.
		contains(t, bill(p.build), "cloudless_public_ip.kept")
		contains(t, bill(pinned.own(t, "cloudless")), "cannot find "+c.name)

		p.env = append(p.env, "PATH="+filepath.Join(p.build, "bin"))
		contains(t, bill(pinned.own(t, "cloudless")), "cloudless_public_ip.kept")

		p.env = append(p.env, "CLOUDLESS_CLI=my-own")
		contains(t, bill(p.build), "cannot find my-own")
	})
}
