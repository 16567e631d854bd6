package operator

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/hashicorp/hcl/v2/hclwrite"
	tfjson "github.com/hashicorp/terraform-json"
	"github.com/spf13/cobra"
	"github.com/zclconf/go-cty/cty"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/subprocess"
)

const (
	stateFlag = "state"
	// stateVersion is the format that Terraform has written since 0.12, and OpenTofu always.
	stateVersion = 4
)

// A stateResource is one instance of a resource or a data source in state.
type stateResource struct {
	// Address is as Terraform prints it, such as module.node["a"].cloudless_vm.this.
	Address string
	// Module is the address of the module instance, and empty in the root module.
	Module     string
	Mode       tfjson.ResourceMode
	Type, Name string
	// Key is nil, the string of for_each, or the float64 of count.
	Key any
	// Deposed marks an object that create_before_destroy has replaced and not yet destroyed.
	// It shares its address with its successor.
	Deposed bool
	// Attributes is a JSON object, in the schema of the release that wrote it.
	Attributes json.RawMessage
	// Dependencies are the addresses, without any keys, of the resources that this one depends on.
	Dependencies []string
}

// decode reads the attributes into a struct that has JSON tags for those of interest.
func (r stateResource) decode(attributes any) error {
	if err := json.Unmarshal(r.Attributes, attributes); err != nil {
		return fmt.Errorf("cannot read %s in the state: %w", r.Address, err)
	}
	return nil
}

// readState returns all that is in the state that the command line names, which may be nothing.
func readState(cmd *cobra.Command) ([]stateResource, error) {
	file := cmd.Flag(stateFlag)
	if !file.Changed {
		text, err := pullState(cmd.Context())
		if err != nil {
			return nil, err
		}
		return parseState(text)
	}
	text, err := os.ReadFile(file.Value.String())
	if err != nil {
		return nil, fmt.Errorf("cannot read the state: %w", err)
	}
	resources, err := parseState(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file.Value, err)
	}
	return resources, nil
}

// pullState asks the folder's CLI for the state. Unlike `show -json`, `state pull` starts no provider and needs no
// schema, and like it, it takes no lock and evaluates nothing.
//
// terraform-exec is not used, because it removes TF_WORKSPACE and would so return another workspace's hosts.
func pullState(ctx context.Context) ([]byte, error) {
	if !hasFile("*.tf", "*.tf.json", "*.tofu", "*.tofu.json", dataDir()) {
		return nil, errors.New("this folder has no Terraform configuration. " +
			"Run the command where you run terraform or tofu, or name a state file with --state")
	}
	cli, err := folderCLI()
	if err != nil {
		return nil, err
	}
	var state bytes.Buffer
	pull := subprocess.Command{
		Program: cli,
		Args:    []string{"state", "pull", "-no-color"},
		// TF_CLI_ARGS would add its flags, such as -input=false, to a command that takes none.
		Env:    []string{"TF_CLI_ARGS=", "CHECKPOINT_DISABLE=1"},
		Stdout: &state,
	}
	if err := pull.Run(ctx); err != nil {
		return nil, fmt.Errorf("cannot read the state: %w\n\nIf that cannot be mended now, name a state file, "+
			"as in --state terraform.tfstate. CLOUDLESS_CLI chooses between terraform and tofu", err)
	}
	return state.Bytes(), nil
}

// folderCLI returns the program that CLOUDLESS_CLI names, or else the one that the current folder is used with.
func folderCLI() (string, error) {
	candidates := likelyCLIs()
	if named := strings.TrimSpace(os.Getenv("CLOUDLESS_CLI")); named != "" {
		candidates = []string{named}
	}
	for _, name := range candidates {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("cannot find %s, which reads this folder's state. "+
		"Put it on PATH, set CLOUDLESS_CLI to its path, or name a state file with --state",
		strings.Join(candidates, " or "))
}

// likelyCLIs goes by what init left behind: each CLI files this provider under the name of its own registry.
func likelyCLIs() []string {
	initialisedFor := func(registry string) bool {
		_, err := os.Stat(filepath.Join(dataDir(), "providers", registry, "cloudless"))
		return err == nil
	}
	byTerraform := initialisedFor("registry.terraform.io")
	byTofu := initialisedFor("registry.opentofu.org")
	if byTerraform && byTofu {
		// The folder has moved from one to the other, and the lock file was rewritten by the later one.
		lock, _ := os.ReadFile(".terraform.lock.hcl")
		byTerraform = bytes.Contains(lock, []byte("registry.terraform.io/cloudless/"))
		byTofu = bytes.Contains(lock, []byte("registry.opentofu.org/cloudless/"))
	}
	switch {
	case hasFile("*.tofu", "*.tofu.json"), byTofu && !byTerraform:
		return []string{"tofu"}
	case byTerraform && !byTofu:
		return []string{"terraform"}
	}
	return []string{"terraform", "tofu"}
}

func dataDir() string { return cmp.Or(os.Getenv("TF_DATA_DIR"), ".terraform") }

func hasFile(patterns ...string) bool {
	for _, pattern := range patterns {
		if matches, _ := filepath.Glob(pattern); len(matches) > 0 {
			return true
		}
	}
	return false
}

// stateFile is the part of a state file that the command reads.
type stateFile struct {
	Version       int    `json:"version"`
	EncryptedData string `json:"encrypted_data"`
	Resources     []struct {
		Module    string              `json:"module"`
		Mode      tfjson.ResourceMode `json:"mode"`
		Type      string              `json:"type"`
		Name      string              `json:"name"`
		Instances []struct {
			Key          any             `json:"index_key"`
			Deposed      string          `json:"deposed"`
			Attributes   json.RawMessage `json:"attributes"`
			Dependencies []string        `json:"dependencies"`
		} `json:"instances"`
	} `json:"resources"`
}

// parseState reads a state file. An empty one is what `state pull` prints before the first apply.
func parseState(text []byte) ([]stateResource, error) {
	const advice = "Use what `terraform state pull` or `tofu state pull` prints"
	text = bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\uFEFF")))
	if len(text) == 0 {
		return nil, nil
	}
	var file stateFile
	err := json.Unmarshal(text, &file)
	switch {
	case err != nil:
		return nil, fmt.Errorf("this is not a state file: %w. %s", err, advice)
	case file.EncryptedData != "":
		return nil, errors.New("the state is encrypted. Leave out --state, so that tofu decrypts it")
	case file.Version != stateVersion:
		return nil, fmt.Errorf("this is not a state file of format %d. %s", stateVersion, advice)
	}

	var resources []stateResource
	for _, block := range file.Resources {
		for _, instance := range block.Instances {
			resource := stateResource{
				Module:       block.Module,
				Mode:         block.Mode,
				Type:         block.Type,
				Name:         block.Name,
				Key:          instance.Key,
				Deposed:      instance.Deposed != "",
				Attributes:   instance.Attributes,
				Dependencies: instance.Dependencies,
			}
			resource.Address = resource.address()
			resources = append(resources, resource)
		}
	}
	return resources, nil
}

func (r stateResource) address() string {
	address := r.Type + "." + r.Name
	if r.Mode == tfjson.DataResourceMode {
		address = "data." + address
	}
	if r.Module != "" {
		address = r.Module + "." + address
	}
	switch key := r.Key.(type) {
	case string:
		return fmt.Sprintf("%s[%s]", address, hclwrite.TokensForValue(cty.StringVal(key)).Bytes())
	case float64:
		return fmt.Sprintf("%s[%d]", address, int(key))
	}
	return address
}
