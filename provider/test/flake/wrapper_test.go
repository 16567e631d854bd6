package flake_test

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testrepo"
)

func TestEverySpellingOfTheAddressResolves(t *testing.T) {
	onBothCLIs(t, func(t *testing.T, c cli) {
		for _, host := range []string{"", "registry.terraform.io/", "registry.opentofu.org/"} {
			p := c.project(t, pinned.own(t, c.attribute), strings.Replace(cloudlessOnly, "cloudless/", host+"cloudless/", 1))
			p.run("init")
			p.startsProvider()
		}
	})
}

func TestFailedInitGivesTheHintThatFits(t *testing.T) {
	onBothCLIs(t, func(t *testing.T, c cli) {
		p := c.project(t, pinned.own(t, c.attribute), wholeSet)
		contains(t, p.fail("init"), "mkTerraform", `cli = "`+c.attribute+`"`, "p.hashicorp_null", "p.acme_widget")

		p.write("main.tf", `resource "cloudless_vpc" "a" {}`)
		contains(t, p.fail("init"), `cloudless = { source = "cloudless/cloudless" }`)

		p.write("main.tf", strings.Replace(cloudlessOnly, `" }`, `", version = ">= 999" }`, 1))
		contains(t, p.fail("init"), "Nix supplies: cloudless/cloudless ")

		p.write("main.tf", "not HCL")
		lacks(t, p.fail("init"), "Hint")
	})
}

func TestOptionsAndVariablesReachTheCLI(t *testing.T) {
	onBothCLIs(t, func(t *testing.T, c cli) {
		p := c.project(t, pinned.own(t, c.attribute), "")
		p.write("sub dir/main.tf", cloudlessOnly+`
variable "text" {}
output "text" { value = var.text }`)
		p.write("sub dir/a.tftest.hcl", `run "a" { command = plan }`)
		p.env = []string{"TF_DATA_DIR=my data", "TF_CLI_ARGS=-no-color", "TF_CLI_ARGS_init=-backend=false"}
		const chdir = "-chdir=sub dir"

		out := p.run(chdir, "init")
		lacks(t, out, "\x1b")
		lacks(t, out, "Initializing the backend")
		p.startsProvider(chdir)
		contains(t, p.run(chdir, "test", "-var=text=a"), "1 passed")
		contains(t, p.expect(2, chdir, "plan", "-detailed-exitcode", "-var", "text=init $a '*'"), `"init $a '*'"`)

		p.env = nil
		contains(t, p.run("-version"), " v1.")
		contains(t, p.expect(127), "Usage:")
	})
}

func TestStdinReachesTheCLI(t *testing.T) {
	onBothCLIs(t, func(t *testing.T, c cli) {
		p := c.project(t, pinned.own(t, c.attribute), `resource "terraform_data" "a" {}`)
		answer := func(args ...string) string {
			cmd := p.command(args...)
			cmd.Stdin = strings.NewReader("yes\n")
			return testenv.Output(t, cmd)
		}
		contains(t, answer("apply"), "1 added")

		p.write("backend.tf", "terraform {\n  backend \"local\" { path = \"moved.tfstate\" }\n}\n")
		answer("init", "-migrate-state")
		contains(t, testrepo.ReadFile(t, p.path("moved.tfstate")), "terraform_data")
	})
}

func TestCtrlCStopsAnApplyGracefully(t *testing.T) {
	onBothCLIs(t, func(t *testing.T, c cli) {
		p := c.project(t, pinned.own(t, c.attribute), fmt.Sprintf(`resource "terraform_data" "a" {
  provisioner "local-exec" { command = "echo under'' way; exec %s 600" }
}`, testenv.Tool(t, "sleep")))
		cmd := p.command("apply", "-auto-approve", "-no-color")
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		stdout, err := cmd.StdoutPipe()
		testenv.Must(t, err)
		cmd.Stderr = cmd.Stdout
		testenv.Must(t, cmd.Start())

		var out string
		for lines := bufio.NewScanner(stdout); lines.Scan(); out += lines.Text() + "\n" {
			if strings.HasSuffix(lines.Text(), "(local-exec): under way") {
				// A terminal signals the whole group.
				testenv.Must(t, syscall.Kill(-cmd.Process.Pid, syscall.SIGINT))
			}
		}
		_ = cmd.Wait()
		equal(t, "the outcome", cmd.ProcessState.String(), "exit status 1")
		contains(t, out, "Interrupt received")
		lacks(t, out, "Two interrupts")
		contains(t, testrepo.ReadFile(t, p.path("terraform.tfstate")), "tainted")
	})
}

// useRegistry makes the project fetch a module from a registry that only its CLI configuration knows.
func useRegistry(p *project, configFile string, handler http.HandlerFunc) {
	registry := httptest.NewServer(handler)
	p.t.Cleanup(registry.Close)
	p.write("main.tf", `module "a" { source = "modules.example.org/acme/a/aws" }`)
	testenv.WriteFile(p.t, filepath.Join(p.home, configFile), fmt.Sprintf(`
plugin_cache_dir = %q
host "modules.example.org" { services = { "modules.v1" = "%s/" } }
credentials "modules.example.org" { token = "the-token" }
`, p.home, registry.URL))
}

func TestSignalsReachInit(t *testing.T) {
	onBothCLIs(t, func(t *testing.T, c cli) {
		for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
			p := c.project(t, pinned.own(t, c.attribute), "")
			temporary := t.TempDir()
			p.env = []string{"TMPDIR=" + temporary}
			started := make(chan *os.Process, 1)
			useRegistry(p, ".terraformrc", func(_ http.ResponseWriter, r *http.Request) {
				_ = (<-started).Signal(signal)
				<-r.Context().Done()
			})

			cmd := p.command("init")
			var out strings.Builder
			cmd.Stdout, cmd.Stderr = io.Discard, &out
			testenv.Must(t, cmd.Start())
			started <- cmd.Process
			close(started)
			_ = cmd.Wait()

			equal(t, "the outcome of "+signal.String(), cmd.ProcessState.String(), "exit status 1")
			contains(t, out.String(), "cancel")
			if left, _ := os.ReadDir(temporary); len(left) > 0 {
				t.Errorf("init left %v behind", left)
			}
		}
	})
}

func TestCredentialsStillApply(t *testing.T) {
	onBothCLIs(t, func(t *testing.T, c cli) {
		files := []string{".terraformrc", ".terraform.d/more.tfrc", "named.tfrc"}
		if c == tofu {
			files = append(files, ".tofurc")
		}
		for _, file := range files {
			p := c.project(t, pinned.own(t, c.attribute), "")
			if file == "named.tfrc" {
				p.env = []string{"TF_CLI_CONFIG_FILE=" + filepath.Join(p.home, file)}
			}
			seen := make(chan string, 10)
			useRegistry(p, file, func(w http.ResponseWriter, r *http.Request) {
				seen <- r.Header.Get("Authorization")
				http.NotFound(w, r)
			})
			out := p.fail("init")
			if len(seen) == 0 {
				t.Fatalf("init did not ask the registry named in %s:\n%s", file, out)
			}
			equal(t, "the credentials from "+file, <-seen, "Bearer the-token")
		}
	})
}

func TestNixWinsOverProviderInstallationButNotOverDevOverrides(t *testing.T) {
	onBothCLIs(t, func(t *testing.T, c cli) {
		p := c.project(t, pinned.own(t, c.attribute), cloudlessOnly)
		configure := func(method string) {
			testenv.WriteFile(t, filepath.Join(p.home, ".terraformrc"), "provider_installation {\n"+method+"\n}\n")
		}
		configure(fmt.Sprintf("filesystem_mirror { path = %q }", t.TempDir()))
		p.run("init")
		p.startsProvider()

		build := p.write("build/terraform-provider-cloudless", "#!/bin/sh\necho my own build\n")
		testenv.Must(t, os.Chmod(build, 0o755))
		configure(fmt.Sprintf(`dev_overrides { "cloudless/cloudless" = %q }`, filepath.Dir(build)))
		contains(t, p.fail("providers", "schema", "-json", "-no-color"), "my own build")
	})
}

func TestCarriedProgramsComeAfterTheUsersOwn(t *testing.T) {
	onBothCLIs(t, func(t *testing.T, c cli) {
		p := c.project(t, pinned.own(t, c.attribute), `resource "terraform_data" "a" {
  provisioner "local-exec" { command = "nixos-rebuild; nix-store --version; git --version; ssh" }
}`)
		own := testenv.WriteFile(t, filepath.Join(p.home, "bin", "ssh"), "#!/bin/sh\necho my own ssh\n")
		testenv.Must(t, os.Chmod(own, 0o755))
		contains(t, p.run("apply", "-auto-approve"),
			"carried nixos-rebuild", "(Nix)", "git version", "my own ssh")
	})
}
