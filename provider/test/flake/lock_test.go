package flake_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testrepo"
)

// startNull runs what init installed for hashicorp/null, as the CLI would, and returns what it says.
func startNull(p *project) string {
	p.t.Helper()
	p.write("start/main.tf", `resource "terraform_data" "start" {
  provisioner "local-exec" { command = "../.terraform/providers/*/hashicorp/null/*/*/terraform-provider-null" }
}`)
	return p.run("-chdir=start", "apply", "-auto-approve", "-no-color", "-replace=terraform_data.start")
}

func TestOneLockFileServesEverySystem(t *testing.T) {
	onBothCLIs(t, func(t *testing.T, c cli) {
		p := c.project(t, pinned.downstream(t, c.name), wholeSet)
		contains(t, p.run("init"), "same checksum on every platform")
		written := p.lock()
		if hashes := strings.Count(written, `"h1:`); hashes != 3 {
			t.Errorf("three providers have %d hashes:\n%s", hashes, written)
		}

		// The launchers of another system's build, hashed by the CLI as it would hash them there.
		for other, platform := range map[string]string{
			"x86_64-linux": "linux_amd64", "aarch64-linux": "linux_arm64", "aarch64-darwin": "darwin_arm64",
		} {
			mirror := pinned.downstream(t, "packages."+other+"."+c.name+".mirror")
			testenv.Must(t, os.Remove(p.path(lockFile)))
			p.run("providers", "lock", "-platform="+platform, "-fs-mirror="+filepath.Join(mirror, "providers"))
			equal(t, "the lock file of "+other, p.lock(), written)
		}

		p.run("providers", "lock", "-platform=darwin_arm64", "-platform=linux_amd64")
		equal(t, "the lock file after `providers lock`", p.lock(), written)
	})
}

func TestLockFileSurvivesARebuildOfEverything(t *testing.T) {
	onBothCLIs(t, func(t *testing.T, c cli) {
		p := c.project(t, pinned.downstream(t, c.name), wholeSet)
		p.run("init")
		contains(t, startNull(p), "3.9.0 pinned")

		p.build = rebuilt.downstream(t, c.name)
		contains(t, startNull(p), "3.9.0 rebuilt")

		fresh := c.project(t, p.build, wholeSet)
		fresh.write(lockFile, p.lock())
		lacks(t, fresh.run("init", "-lockfile=readonly"), "Warning")
	})
}

// This test is not parallel, so that no other is using the store during the collection.
func TestFoldersAndSavedPlansOutliveGarbageCollection(t *testing.T) {
	for _, c := range []cli{terraform, tofu} {
		root := filepath.Join(t.TempDir(), "result")
		nix(t, checkout(t), pinned.flags(t, "build", ".#"+c.attribute, "--out-link", root)...)
		p := c.project(t, resolve(t, root), cloudlessOnly+`output "done" { value = "applied" }`)
		p.run("init")
		p.run("plan", "-out=saved")

		// These roots keep the provider for the other tests, but not the launchers that init used.
		pinned.own(t, "default")
		next := rebuilt.downstream(t, c.name)
		testenv.Must(t, os.Remove(root))
		nix(t, scratch, "store", "gc")
		if _, err := os.Stat(p.build); err == nil {
			t.Fatalf("%s was not collected", p.build)
		}

		p.build = next
		contains(t, p.run("apply", "saved"), "applied")
		p.startsProvider()

		// What a stock withPlugins leaves behind after a collection.
		installed, err := filepath.Glob(p.path(".terraform/providers/*/cloudless/cloudless/*/*_a??64"))
		testenv.Must(t, err)
		testenv.Must(t, os.RemoveAll(installed[0]))
		testenv.Must(t, os.Symlink(filepath.Join(scratch, "store", "collected"), installed[0]))
		p.run("init", "-lockfile=readonly")
		p.startsProvider()
	}
}

func TestParallelInitsLeaveASharedCacheAlone(t *testing.T) {
	onBothCLIs(t, func(t *testing.T, c cli) {
		for _, setting := range []string{"TF_PLUGIN_CACHE_DIR", "plugin_cache_dir"} {
			p := c.project(t, pinned.downstream(t, c.name), "")
			cache := t.TempDir()
			if setting == "TF_PLUGIN_CACHE_DIR" {
				p.env = []string{setting + "=" + cache}
			} else {
				testenv.WriteFile(t, filepath.Join(p.home, ".terraformrc"), fmt.Sprintf("%s = %q\n", setting, cache))
			}

			var inits errgroup.Group
			inits.SetLimit(15)
			for i := range 19 {
				dir := filepath.Dir(p.write(fmt.Sprint(i, "/main.tf"), wholeSet))
				inits.Go(func() error {
					if out, err := p.command("-chdir="+dir, "init").CombinedOutput(); err != nil {
						return fmt.Errorf("%w\n%s", err, out)
					}
					return nil
				})
			}
			testenv.Must(t, inits.Wait())

			for i := range 19 {
				equal(t, "a lock file", testrepo.ReadFile(t, p.path(fmt.Sprint(i, "/", lockFile))),
					testrepo.ReadFile(t, p.path("0/"+lockFile)))
			}
			if entries, _ := os.ReadDir(cache); len(entries) > 0 {
				t.Errorf("with %s, init wrote to the shared cache: %v", setting, entries)
			}
		}
	})
}

func TestConfigurationInTheStoreInitialises(t *testing.T) {
	onBothCLIs(t, func(t *testing.T, c cli) {
		p := c.project(t, pinned.own(t, c.attribute), cloudlessOnly)
		p.run("providers", "lock")
		stored := nix(t, p.dir, "store", "add-path", "--name", "configuration", ".")

		p.env = []string{"TF_DATA_DIR=" + p.path("data dir")}
		p.run("-chdir="+stored, "init", "-lockfile=readonly")
		p.startsProvider("-chdir=" + stored)
		// Root may write to the store, so see that nothing did.
		nix(t, scratch, "store", "verify", "--no-trust", stored)
	})
}

func TestPlainCLIIsToldWhereTheProviderComesFrom(t *testing.T) {
	onBothCLIs(t, func(t *testing.T, c cli) {
		p := c.project(t, pinned.own(t, c.attribute), cloudlessOnly)
		p.run("init")
		plain := exec.CommandContext(t.Context(), testenv.Tool(t, c.name), "providers", "schema", "-json", "-no-color")
		plain.Dir, plain.Env = p.dir, p.command().Env
		out, _ := plain.CombinedOutput()
		contains(t, strings.Join(strings.Fields(string(out)), " "), "This provider comes from Nix")
	})
}

func TestProviderThatOnlyTheStateNamesCanBeReplaced(t *testing.T) {
	onBothCLIs(t, func(t *testing.T, c cli) {
		p := c.project(t, pinned.own(t, c.attribute), cloudlessOnly)
		p.write("terraform.tfstate", `{"version": 4, "terraform_version": "1.11.0", "resources": [{
			"mode": "managed", "type": "cloudless_vpc", "name": "a", "provider": "provider[\"example.org/old/cloudless\"]",
			"instances": [{"attributes": {}}]}]}`)
		contains(t, p.fail("init"), "state replace-provider")
		p.run("state", "replace-provider", "-auto-approve", "example.org/old/cloudless", "cloudless/cloudless")
		p.run("init")
	})
}

func TestUsersOwnPluginDirAddsToTheSet(t *testing.T) {
	onBothCLIs(t, func(t *testing.T, c cli) {
		p := c.project(t, pinned.own(t, c.attribute), cloudlessOnly+`resource "null_resource" "a" {}`)
		platform := runtime.GOOS + "_" + runtime.GOARCH
		own := p.write("mirror/"+c.registry+"/hashicorp/null/1.0.0/"+platform+"/terraform-provider-null",
			"#!/bin/sh\necho from my mirror\n")
		testenv.Must(t, os.Chmod(own, 0o755))
		p.run("init", "-plugin-dir=mirror")
		contains(t, startNull(p), "from my mirror")
	})
}
