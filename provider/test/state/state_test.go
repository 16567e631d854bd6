// Package state_test opens the state that each release wrote. A folder of testdata
// holds one release's configuration, and the state that it gave under each CLI.
// A resource that is added between releases gets a folder of its own, named VERSION-TOPIC.
package state_test

import (
	"crypto/ed25519"
	"encoding/pem"
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"golang.org/x/crypto/ssh"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/provider"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/sandboxtest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testrepo"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/tftest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/version"
)

var record = flag.Bool("record", false, "write the state of each of this version's folders that has none")

func TestMain(m *testing.M) { tftest.Main(m) }

func stateFile(release string) string {
	return filepath.Join("testdata", release, tftest.CLI()+".json")
}

// keyVariables gives the same key pair on every run, since the public half is in the recorded state.
func keyVariables(t *testing.T) []string {
	t.Helper()
	private := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	block, err := ssh.MarshalPrivateKey(private, "")
	testenv.Must(t, err)
	public, err := ssh.NewPublicKey(private.Public())
	testenv.Must(t, err)
	return []string{
		"TF_VAR_private_key=" + string(pem.EncodeToMemory(block)),
		"TF_VAR_public_key=" + strings.TrimSpace(string(ssh.MarshalAuthorizedKey(public))),
	}
}

// apply makes the objects of a release's configuration, so that refresh has something to read.
func apply(t *testing.T, release string) *tftest.Workspace {
	t.Helper()
	cloud := sandboxtest.Start(t, sandboxtest.Options{Guests: true})
	store := testhost.NewStore(t, testhost.Nix{})
	w := tftest.NewWorkspace(t, append(append(cloud.Env(), store.Env()...), keyVariables(t)...)...)
	w.Env = append(w.Env,
		"TF_VAR_system="+store.Run("nix-store", "--add", "testdata/system"),
		"TF_VAR_disk_script="+store.Run("nix-store", "--add", "testdata/disko"))
	configuration := testrepo.ReadFile(t, filepath.Join("testdata", release, "main.tf"))
	w.Write("main.tf", configuration)
	installs := regexp.MustCompile(`resource "cloudless_nixos_install" "\w+"`).FindAllString(configuration, -1)
	w.Write("override.tf", testhost.InstallerOverride(t, installs...))
	w.Run("init")
	w.Run("apply", "-auto-approve")
	testenv.Must(t, os.Remove(filepath.Join(w.Dir, "override.tf")))
	if *record {
		// This takes the stand-in installer's temporary path out of the state.
		w.Run("apply", "-auto-approve")
	}
	// The attachments change what their VM reports.
	w.Run("apply", "-auto-approve", "-refresh-only")
	return w
}

func TestStateOfEveryReleaseOpensWithAnEmptyPlan(t *testing.T) {
	configurations, err := filepath.Glob("testdata/*/main.tf")
	testenv.Must(t, err)
	for _, configuration := range configurations {
		release := filepath.Base(filepath.Dir(configuration))
		t.Run(release, func(t *testing.T) {
			w := apply(t, release)
			fresh := testrepo.ReadFile(t, filepath.Join(w.Dir, "terraform.tfstate"))
			if _, err := os.Stat(stateFile(release)); err != nil && *record && strings.HasPrefix(release, version.String()) {
				testenv.Must(t, os.WriteFile(stateFile(release), []byte(fresh), 0o644))
			}

			w.Write("terraform.tfstate", transplant(t, testrepo.ReadFile(t, stateFile(release)), fresh))
			w.Run("plan", "-detailed-exitcode", "-refresh=false")
			if out := w.Run("plan", "-detailed-exitcode"); strings.Contains(out, "Warning") {
				t.Errorf("refresh did not read everything:\n%s", out)
			}
			w.Run("destroy", "-auto-approve")
		})
	}
}

func TestThisVersionHasRecordedEveryResource(t *testing.T) {
	schemas, err := provider.Server().GetProviderSchema(t.Context(), &tfprotov6.GetProviderSchemaRequest{})
	testenv.Must(t, err)
	recorded := map[string]bool{}
	files, err := filepath.Glob(stateFile(version.String() + "*"))
	testenv.Must(t, err)
	for _, file := range files {
		for _, resource := range parse(t, testrepo.ReadFile(t, file)) {
			recorded[resource.Type] = recorded[resource.Type] || resource.Mode == "managed"
		}
	}
	for name := range schemas.ResourceSchemas {
		if !recorded[name] {
			t.Errorf("none of %v has a %s", files, name)
		}
	}
}
