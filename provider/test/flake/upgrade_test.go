package flake_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/sandboxtest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testflake"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testrepo"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/version"
)

// firstRelease is the commit of version 0.1.0.
const firstRelease = "2451d5ad2a1b6a29d7bb4ba95b4576580f780538"

// cloneOfFirstRelease returns a repository whose one branch is at version 0.1.0.
func cloneOfFirstRelease(t *testing.T) string {
	t.Helper()
	root := testenv.Root(t)
	lookUp := exec.CommandContext(t.Context(), "git", "-c", "safe.directory=*", "-C", root, "cat-file", "-e", firstRelease)
	if lookUp.Run() != nil {
		t.Skip("This clone lacks the commit of version 0.1.0. Run `git fetch --unshallow`.")
	}
	dir := testhost.TempDir(t)
	archive := filepath.Join(t.TempDir(), "release.tar")
	testrepo.Git(t, root, "archive", "--output", archive, firstRelease)
	testenv.Output(t, exec.CommandContext(t.Context(), "tar", "-C", dir, "-xf", archive))
	testrepo.Commit(t, dir)
	return dir
}

// standInSystem takes the place of lib.nixosSystem. As a real one does, its system changes with our NixOS module.
const standInSystem = `{ modules }:
import ./systems/nixos-system.nix ({ terraform }: {
  page = "${terraform.greeting} ${builtins.hashFile "sha256" (builtins.head modules)}";
  units."nginx.service".script = "exec sleep 1000";
  diskScript = "true";
})`

func (p *project) editFlake(old, replacement string) {
	p.t.Helper()
	content := testrepo.ReadFile(p.t, p.path("flake.nix"))
	contains(p.t, content, old)
	p.write("flake.nix", strings.Replace(content, old, replacement, 1))
}

// The server is rented, installed and deployed by the real provider, modules and CLI wrappers of 0.1.0.
func TestARepositoryOfTheFirstReleaseUpgradesWithoutTouchingItsServer(t *testing.T) {
	onBothCLIs(t, func(t *testing.T, c cli) {
		cloud := sandboxtest.Start(t, sandboxtest.Options{Guests: true})
		cloudless := cloneOfFirstRelease(t)
		p := fromTemplate(t, c, cloudless)

		// web.nix needs the real nixpkgs, so the server gets a stand-in system.
		testflake.Write(t, p.path("systems"), "")
		p.write("system.nix", standInSystem)
		p.editFlake("nixpkgs.lib.nixosSystem", "import ./system.nix")
		p.write("override.tf", `module "web" { secrets = { token = { source_file = "web.nix" } } }`)
		testrepo.Git(t, p.dir, "add", "--force", "system.nix", "systems")

		// That release installed with nixos-anywhere, and has a stand-in for it.
		standIn := testrepo.ReadFile(t, filepath.Join(cloudless, "provider/internal/testhost/nixos-anywhere.sh"))
		anywhere := testenv.WriteFile(t, filepath.Join(t.TempDir(), "nixos-anywhere"), standIn)
		testenv.Must(t, os.Chmod(anywhere, 0o755))
		p.env = slices.Concat(cloud.Env(), testhost.NewStore(t, testhost.Nix{}).Env(), []string{
			"TF_VAR_ssh_key_file=" + testhost.NewKey(t).File,
			"PATH=" + filepath.Dir(anywhere) + ":" + os.Getenv("PATH"),
		})
		p.run("init")
		contains(t, p.lock(), `"0.1.0"`)
		p.run("apply", "-auto-approve")

		vm := cloud.Find(sandbox.KindVM, "web")
		switches := func() string {
			return testrepo.ReadFile(t, filepath.Join(cloud.Guests.Disk(vm.ID), "root/var/log/switch.log"))
		}
		switchesBefore := switches()

		oldRevision := testrepo.Git(t, cloudless, "rev-parse", "HEAD")
		testrepo.Git(t, cloudless, "rm", "-r", "--quiet", ".")
		testrepo.CopyCheckout(t, cloudless)
		testrepo.Commit(t, cloudless)

		// These are the steps of the manual. A second input keeps the NixOS module as the server has it.
		p.editFlake("inputs = {", fmt.Sprintf(`inputs = {
		  cloudless-nixos.url = "%s?rev=%s";
		  cloudless-nixos.inputs.nixpkgs.follows = "nixpkgs";`, gitURL(cloudless), oldRevision))
		p.editFlake("{ nixpkgs, cloudless, ", "{ nixpkgs, cloudless, cloudless-nixos, ")
		p.editFlake("cloudless.nixosModules", "cloudless-nixos.nixosModules")
		nix(t, p.dir, "flake", "lock", "--update-input", "cloudless")
		p.buildOwnCLI()
		p.run("relock")
		p.run("init")
		contains(t, p.lock(), `"`+version.String()+`"`)

		cloud.ResetRequests()
		out := p.run("apply", "-auto-approve", "-no-color")
		contains(t, out, "0 added, 0 changed, 0 destroyed")
		lacks(t, out, "Warning")
		equal(t, "the host's log of switches", switches(), switchesBefore)
		for _, request := range cloud.Requests() {
			asksForPrice := request.Operation == "POST /v3/prices/cost" || request.Operation == "POST /v3/vm-estimates"
			if !strings.HasPrefix(request.Operation, "GET ") && !asksForPrice {
				t.Errorf("the upgrade sent %s", request.Operation)
			}
		}

		p.editFlake("cloudless-nixos.nixosModules", "cloudless.nixosModules")
		contains(t, p.run("apply", "-auto-approve", "-no-color"), "0 added, 1 changed, 0 destroyed")
		if switches() == switchesBefore {
			t.Error("the new NixOS module was not deployed")
		}
		p.run("destroy", "-auto-approve")
		if billed := cloud.Billed(); len(billed) > 0 {
			t.Errorf("still billed: %v", billed)
		}
	})
}
