// Package modules_test runs the Terraform modules, the examples and the data source that
// builds flakes through the real CLI, against the sandbox.
package modules_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	tfjson "github.com/hashicorp/terraform-json"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testflake"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/tftest"
)

func TestMain(m *testing.M) { tftest.Main(m) }

// A project is a user's git repository, with a copy of the modules and a private Nix store.
type project struct {
	*tftest.Workspace
	t     *testing.T
	store *testhost.Store
	// root is the top of the repository, whichever folder the CLI runs in.
	root string
}

func newProject(t *testing.T, env ...string) *project {
	t.Helper()
	t.Parallel()
	store := testhost.NewStore(t, testhost.OtherNix())
	p := &project{Workspace: tftest.NewWorkspace(t, append(store.Env(), env...)...), t: t, store: store}
	p.root = p.Dir
	p.copy("modules")
	return p
}

// copy brings a folder of the checkout to the same place in the project.
func (p *project) copy(folder string) {
	p.t.Helper()
	testenv.Must(p.t, os.CopyFS(filepath.Join(p.root, folder), os.DirFS(filepath.Join(testenv.Root(p.t), folder))))
}

// enter makes the CLI run in a folder of the project.
func (p *project) enter(folder string) { p.Dir = filepath.Join(p.root, folder) }

// flake writes a flake beside the configuration. Call it before there is state to track.
func (p *project) flake(configurations string) {
	p.t.Helper()
	testflake.Write(p.t, p.Dir, configurations)
	testflake.Track(p.t, p.root)
}

func (p *project) set(variable, value string) { p.Env = append(p.Env, "TF_VAR_"+variable+"="+value) }

// onPath puts a folder of stand-in programs first on the CLI's PATH.
func (p *project) onPath(dir string) {
	for _, variable := range slices.Backward(p.Env) {
		if path, ok := strings.CutPrefix(variable, "PATH="); ok {
			p.Env = append(p.Env, "PATH="+dir+":"+path)
			return
		}
	}
}

func (p *project) apply(args ...string) string {
	p.t.Helper()
	return p.Run(append([]string{"apply", "-auto-approve"}, args...)...)
}

// changes returns the planned action of each resource that would change, by address.
func (p *project) changes() map[string]tfjson.Actions {
	p.t.Helper()
	file := filepath.Join(p.t.TempDir(), "plan")
	p.Run("plan", "-out="+file)
	var plan tfjson.Plan
	testenv.Must(p.t, json.Unmarshal([]byte(testenv.Output(p.t, p.Command("show", "-json", file))), &plan))
	changes := map[string]tfjson.Actions{}
	for _, resource := range plan.ResourceChanges {
		if actions := resource.Change.Actions; !actions.NoOp() && !actions.Read() {
			changes[resource.Address] = actions
		}
	}
	return changes
}

func (p *project) expectEmptyPlan() {
	p.t.Helper()
	if out, code := p.Try("plan", "-detailed-exitcode"); code != 0 {
		p.t.Fatalf("the plan is not empty:\n%s", out)
	}
}

// expectText compares without regard to how the CLI wrapped its lines.
func expectText(t *testing.T, output string, wanted ...string) {
	t.Helper()
	flat := strings.Join(strings.Fields(output), " ")
	for _, text := range wanted {
		if !strings.Contains(flat, text) {
			t.Errorf("want %q in:\n%s", text, output)
		}
	}
}
