package flake_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/sandboxtest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testflake"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testrepo"
)

// fromTemplate follows the template's instructions in an empty folder outside the checkout.
func fromTemplate(t *testing.T, c cli, cloudless string) *project {
	t.Helper()
	p := &project{dir: testhost.TempDir(t), home: t.TempDir(), cli: c, t: t}
	nix(t, p.dir, "flake", "init", "--template", gitURL(cloudless))
	pinned.point(t, p.dir, cloudless)
	testrepo.Git(t, p.dir, "init")
	testrepo.Git(t, p.dir, "add", ".")
	p.buildOwnCLI()
	return p
}

func (p *project) buildOwnCLI() {
	p.t.Helper()
	p.build = p.path("result")
	nix(p.t, p.dir, "build", ".#"+p.cli.attribute)
}

func TestTemplateWorksOutsideTheCheckout(t *testing.T) {
	onBothCLIs(t, func(t *testing.T, c cli) {
		p := fromTemplate(t, c, checkout(t))
		if c == terraform {
			if out, err := p.command("init", "-lockfile=readonly").CombinedOutput(); err != nil {
				t.Fatalf("%s\nAfter a change of version, run: nix run .#terraform -- relock nix/template", out)
			}
		} else {
			p.run("init")
		}
		p.run("validate")

		p.write("terraform.tfstate", "{}")
		p.write("tfplan", "")
		p.write("secret.auto.tfvars", "")
		testrepo.Git(t, p.dir, "add", ".")
		equal(t, "what git tracks", strings.Join(strings.Fields(testrepo.Git(t, p.dir, "ls-files")), " "),
			".envrc .gitignore .terraform.lock.hcl README.md flake.lock flake.nix main.tf web.nix")
	})
}

func TestEnteringTheShellPreparesAFreshCheckout(t *testing.T) {
	testenv.Tool(t, "tflint")
	onBothCLIs(t, func(t *testing.T, c cli) {
		author := fromTemplate(t, c, checkout(t))
		author.run("init")
		// Nobody has credentials for this backend, and nothing answers there.
		author.write("backend.tf", "terraform {\n  backend \"http\" { address = \"http://127.0.0.1:1/\" }\n}\n")
		testrepo.Commit(t, author.dir)

		shell := map[cli]string{terraform: "default", tofu: "opentofu"}[c]
		nix(t, author.dir, "build", ".#devShells."+system+"."+shell, "--out-link", "result-shell")
		p := &project{dir: testhost.TempDir(t), home: t.TempDir(), cli: c, t: t}
		testrepo.Git(t, p.dir, "clone", author.dir, ".")
		inShell := func(args ...string) (stdout, stderr string) {
			return capture(t, p.program(author.path("result-shell/bin/develop"), args...))
		}

		// The lock file is read-only to the shell, so one that lacks the provider is reported on every entry.
		p.write(lockFile, registryEntry("example.org/a/b", "1.0.0"))
		for range 2 {
			_, stderr := inShell("tflint")
			contains(t, stderr, "not ready", "Run `"+c.name+" init`")
		}
		testrepo.Git(t, p.dir, "checkout", lockFile)

		stdout, stderr := inShell("tflint")
		equal(t, "what tflint and the shell print", stdout, "")
		contains(t, stderr, "Installed the modules and providers")
		equal(t, "what changed for git", testrepo.Git(t, p.dir, "status", "--porcelain"), "")

		// The language servers run these two commands, with whichever CLI they are set to use.
		plain := testenv.Tool(t, c.name)
		stdout, stderr = inShell(plain, "validate")
		contains(t, stdout, "The configuration is valid")
		equal(t, "what a second entry prints", stderr, "")

		testenv.Must(t, os.Remove(p.path("backend.tf")))
		stdout, _ = inShell(plain, "providers", "schema", "-json")
		contains(t, stdout, `"cloudless_nixos_deployment"`)
	})
}

func TestTemplateRentsAndDeploysAServer(t *testing.T) {
	t.Parallel()
	cloud := sandboxtest.Start(t, sandboxtest.Options{Guests: true})
	p := fromTemplate(t, terraform, checkout(t))
	p.run("init")

	// web.nix needs the real nixpkgs, which `make check-flake` evaluates it with.
	testflake.Write(t, p.dir, `web = nixosSystem ({ terraform }: {
	  page = terraform.greeting; units."nginx.service".script = "exec sleep 1000"; diskScript = "true";
	});`)
	testrepo.Git(t, p.dir, "rm", "--force", "flake.lock")
	testrepo.Git(t, p.dir, "add", ".")
	p.env = slices.Concat(cloud.Env(), testhost.NewStore(t, testhost.Nix{}).Env())
	p.write("override.tf", testhost.InstallerOverride(t, `module "web"`))
	contains(t, p.fail("plan", "-no-color"), "Make a key with `ssh-keygen")

	p.env = append(p.env, "TF_VAR_ssh_key_file="+testhost.NewKey(t).File)
	contains(t, p.run("apply", "-auto-approve"), `url = "http://127.`, "monthly_cost = ")
	p.run("plan", "-detailed-exitcode")
	p.run("destroy", "-auto-approve")
	if billed := cloud.Billed(); len(billed) > 0 {
		t.Errorf("still billed: %v", billed)
	}
}

func TestTemplateKeepsToTheModulesOfTheLockedRevision(t *testing.T) {
	t.Parallel()
	cloudless := clone(t)
	p := fromTemplate(t, terraform, cloudless)
	p.run("init")
	// Whatever init records must outlive the store paths of this revision.
	lacks(t, testrepo.ReadFile(t, p.path(".terraform/modules/modules.json")), filepath.Join(scratch, "store"))

	testenv.WriteFile(t, filepath.Join(cloudless, "modules", "host", "new.tf"), `variable "added_upstream" {}`)
	testrepo.Commit(t, cloudless)
	p.buildOwnCLI()
	p.run("validate")

	nix(t, p.dir, "flake", "update")
	p.buildOwnCLI()
	contains(t, p.fail("validate", "-no-color"), `"added_upstream" is required`)
}

func TestModulesAreCopiedOnlyWhereTheyAreUsed(t *testing.T) {
	onBothCLIs(t, func(t *testing.T, c cli) {
		p := c.project(t, pinned.own(t, c.attribute), cloudlessOnly)
		p.run("init")
		if _, err := os.Stat(p.path(".cloudless")); err == nil {
			t.Error("init made .cloudless in a configuration that uses no module")
		}

		p.write("main.tf", `module "site" { source = "./site" }`)
		p.write("site/main.tf", `module "image" { source = "../.cloudless/modules/image" }`)
		contains(t, p.run("-chdir="+p.dir, "get"), ".cloudless/modules/image")

		testenv.Must(t, os.RemoveAll(p.path(".cloudless")))
		own := p.write(".cloudless/modules/image/main.tf", "# my own")
		p.run("get")
		equal(t, "a module that the user put there", testrepo.ReadFile(t, own), "# my own")
	})
}
