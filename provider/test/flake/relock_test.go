package flake_test

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testrepo"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/version"
)

// registryEntry is a lock file entry as a download from a registry leaves it.
func registryEntry(address, version string) string {
	return fmt.Sprintf(`provider %q {
  version = %q
  hashes = [
    "h1:47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU=",
    "zh:e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855",
  ]
}
`, address, version)
}

// mend checks that init ends with this code and points to relock, and that relock cures it.
func mend(p *project, code int) {
	p.t.Helper()
	contains(p.t, p.expect(code, "init"), "Run `"+p.cli.name+" relock`")
	p.run("relock")
	lacks(p.t, p.run("init", "-lockfile=readonly"), "Hint")
}

func TestRelockMendsARegistryInstall(t *testing.T) {
	onBothCLIs(t, func(t *testing.T, c cli) {
		p := c.project(t, pinned.downstream(t, c.name), `resource "null_resource" "a" {}`)
		address := c.registry + "/hashicorp/null"
		p.write(lockFile, registryEntry(address, "3.9.0"))
		folder := ".terraform/providers/" + address + "/3.9.0/" + runtime.GOOS + "_" + runtime.GOARCH
		p.write(folder+"/terraform-provider-null_v3.9.0_x5", "a download")
		mend(p, 1)
		contains(t, startNull(p), "3.9.0 pinned")
	})
}

func TestRelockMendsAStockWithPluginsInstall(t *testing.T) {
	onBothCLIs(t, func(t *testing.T, c cli) {
		p := c.project(t, pinned.downstream(t, "stock-"+c.name), cloudlessOnly)
		p.run("init")
		p.build = pinned.own(t, c.attribute)
		colleague := c.project(t, p.build, cloudlessOnly)
		colleague.write(lockFile, p.lock())

		// The stock plugin is still installed here, so init passes.
		mend(p, 0)
		p.startsProvider()
		mend(colleague, 1)
	})
}

func TestRelockFollowsARisingVersion(t *testing.T) {
	onBothCLIs(t, func(t *testing.T, c cli) {
		hcl := strings.Replace(wholeSet, `"hashicorp/null"`, `"hashicorp/null", version = "~> 3.0"`, 1)
		p := c.project(t, pinned.downstream(t, c.name), hcl)
		p.run("init")
		p.write(lockFile, strings.Replace(p.lock(), version.String(), "0.0.1", 1))

		p.build = upgraded.downstream(t, c.name)
		mend(p, 1)

		fresh := c.project(t, p.build, hcl)
		fresh.run("init")
		equal(t, "the mended lock file", p.lock(), fresh.lock())
	})
}

func TestCommandsBeforeRelockSayToRunIt(t *testing.T) {
	onBothCLIs(t, func(t *testing.T, c cli) {
		p := c.project(t, pinned.downstream(t, c.name), `resource "null_resource" "a" {}`)
		p.run("init")
		p.build = upgraded.downstream(t, c.name)
		contains(t, p.fail("plan", "-no-color"), "Nix no longer supplies", "relock")
	})
}

func TestRelockTouchesOnlyWhatNixSupplies(t *testing.T) {
	t.Parallel()
	p := terraform.project(t, pinned.own(t, "terraform"), cloudlessOnly)
	p.run("init")
	const address = "registry.terraform.io/cloudless/cloudless"
	// The entry follows a comment and an empty line.
	_, current, _ := strings.Cut(p.lock(), "\n\n")
	contains(t, current, address)

	others := rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{
		"\n",
		"# a comment with a brace } and \\ %s $HOME\n",
		`// provider "` + address + "\" {\n",
		registryEntry("registry.terraform.io/hashicorp/aws", "6.0.0"),
		registryEntry(address+"-extra", "0.1.0"),
		"provider   \"example.org/odd/spacing\"{ version=\"1.0.0\" }\n",
	}), 0, 4), func(parts []string) string { return strings.Join(parts, "") })
	stale := rapid.SampledFrom([]string{
		current,
		registryEntry(address, "0.0.1"),
		strings.Replace(registryEntry(address, version.String()), "[\n", "[ # not the end }\n", 1),
		`provider "` + address + `" { version = "0.0.1" }` + "\n",
	})

	rapid.Check(t, func(r *rapid.T) {
		before, after := others.Draw(r, "before"), others.Draw(r, "after")
		mark := rapid.SampledFrom([]string{"", "\uFEFF"}).Draw(r, "byte order mark")
		newline := rapid.SampledFrom([]string{"\n", "\r\n"}).Draw(r, "newline")
		file := func(entry string) string { return mark + strings.ReplaceAll(before+entry+after, "\n", newline) }

		p.write(lockFile, file(stale.Draw(r, "entry")))
		p.run("relock")
		if got := p.lock(); got != file(current) {
			r.Fatalf("got:\n%q\nwant:\n%q", got, file(current))
		}
	})
}

func TestRelockTakesFoldersAndRefusesBadInput(t *testing.T) {
	t.Parallel()
	p := tofu.project(t, pinned.own(t, "opentofu"), cloudlessOnly)
	contains(t, p.fail("relock"), "There is no", "`tofu init` writes one")
	contains(t, p.fail("relock", "-force"), "no option -force", "Usage:")
	contains(t, p.fail("-chdir=nowhere", "relock"), "Cannot enter")

	stale := registryEntry("registry.opentofu.org/cloudless/cloudless", "0.0.1")
	cut := strings.TrimSuffix(stale, "}\n")
	p.write(lockFile, cut)
	contains(t, p.fail("relock"), "no closing brace")
	equal(t, "a broken lock file", p.lock(), cut)

	target := p.write("shared.hcl", stale)
	p.write("envs/a b/"+lockFile, stale)
	p.write("envs/c/main.tf", "")
	testenv.Must(t, os.Symlink(target, p.path("envs/c/"+lockFile)))
	p.run("-chdir=envs", "relock", "a b", "c/")
	contains(t, testrepo.ReadFile(t, p.path("envs/a b/"+lockFile)), version.String())
	contains(t, testrepo.ReadFile(t, target), version.String())
	contains(t, p.run("relock", "envs/c"), "needs no change")
}
