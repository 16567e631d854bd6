package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"strings"
	"time"

	tfjson "github.com/hashicorp/terraform-json"
	"github.com/spf13/cobra"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/target"
)

const (
	deploymentType = "cloudless_nixos_deployment"
	// defaultTimeout is as long as the provider's refresh waits for a host.
	defaultTimeout = 10 * time.Second
)

// A host is one cloudless_nixos_deployment in state.
type host struct {
	stateResource
	deployment
	// Label is the shortest name that selects this host alone. Output calls the host by it.
	Label string

	// names are all that the host can be selected by.
	names  []string
	access access
}

// deployment has the attributes that say where a host is, how it is changed, and what Terraform last saw there.
type deployment struct {
	Host       string      `json:"host"`
	InstanceID string      `json:"instance_id"`
	SSH        sshArgument `json:"ssh"`
	// HostKey is the pinned key.
	HostKey string `json:"host_key"`
	Rollout struct {
		Group string       `json:"group"`
		Soak  durationText `json:"soak"`
	} `json:"rollout"`
	changeArguments

	Action         string `json:"action"`
	Specialisation string `json:"specialisation"`
	SystemPath     string `json:"system_path"`
	RunningSystem  string `json:"running_system"`
	BootSystem     string `json:"boot_system"`
}

func (d deployment) group() string { return strings.TrimSpace(d.Rollout.Group) }

func (d deployment) action() deploy.Action {
	return cmp.Or(deploy.Action(strings.ToLower(d.Action)), deploy.Switch)
}

// sshArgument is a deployment's ssh argument.
type sshArgument struct {
	User           string   `json:"user"`
	Port           int      `json:"port"`
	PrivateKeyFile string   `json:"private_key_file"`
	HostKey        string   `json:"host_key"`
	JumpHost       string   `json:"jump_host"`
	JumpHostKey    string   `json:"jump_host_key"`
	ConfigFile     string   `json:"config_file"`
	Options        []string `json:"options"`
}

func (a sshArgument) settings() target.Settings {
	return target.Settings{
		User:           strings.TrimSpace(a.User),
		Port:           a.Port,
		PrivateKeyFile: strings.TrimSpace(a.PrivateKeyFile),
		HostKey:        strings.TrimSpace(a.HostKey),
		JumpHost:       strings.TrimSpace(a.JumpHost),
		JumpHostKey:    strings.TrimSpace(a.JumpHostKey),
		ConfigFile:     strings.TrimSpace(a.ConfigFile),
		Options:        a.Options,
	}
}

// access is what the command line says about reaching hosts.
type access struct {
	// defaults stand in for the provider block's ssh argument, which is not in state.
	defaults sshArgument
	timeout  time.Duration
}

// addAccessFlags gives a command the flags that readHosts reads.
func addAccessFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringP("identity", "i", "", "offer the private key in this `FILE` first")
	flags.String("ssh-user", "", "log in as this `USER` where a deployment names none")
	flags.Uint16("ssh-port", 0, "connect to this `PORT` where a deployment names none")
	flags.StringP("jump-host", "J", "", "connect through these `HOSTS` where a deployment names none, as ssh -J does")
	flags.StringP("ssh-config", "F", "", "read this ssh_config `FILE` where a deployment names none, as ssh -F does")
	flags.StringArrayP("ssh-option", "o", nil, "add an `OPTION` to those of the deployments, as ssh -o does")
	flags.Duration("timeout", defaultTimeout, "wait this long for a host to answer")
}

func readAccess(cmd *cobra.Command) (access, error) {
	// A command without these flags gets their zero values.
	flags := cmd.Flags()
	var given access
	given.defaults.PrivateKeyFile, _ = flags.GetString("identity")
	given.defaults.User, _ = flags.GetString("ssh-user")
	given.defaults.JumpHost, _ = flags.GetString("jump-host")
	given.defaults.ConfigFile, _ = flags.GetString("ssh-config")
	given.defaults.Options, _ = flags.GetStringArray("ssh-option")
	port, _ := flags.GetUint16("ssh-port")
	given.defaults.Port = int(port)

	for flag, file := range map[string]string{
		"identity":   given.defaults.PrivateKeyFile,
		"ssh-config": given.defaults.ConfigFile,
	} {
		// A public half is enough to choose one of the agent's keys, and ssh -F takes "none".
		unused := file == "" || strings.EqualFold(file, "none")
		if file = remote.UserFile(file); !unused && !exists(file) && !exists(file+".pub") {
			return access{}, usageError("--%s names %s, which does not exist", flag, file)
		}
	}

	given.timeout = defaultTimeout
	if flags.Changed("timeout") {
		given.timeout, _ = flags.GetDuration("timeout")
	}
	if given.timeout <= 0 {
		return access{}, usageError("--timeout must be more than zero, such as 30s")
	}
	if err := remote.CheckOptions(cmd.Context(), given.defaults.Options); err != nil {
		return access{}, usageError("cannot use --ssh-option: %w", err)
	}
	if flags.Changed("timeout") {
		// Otherwise a try would give up after its own limit, however long the timeout is.
		seconds := math.Ceil(given.timeout.Seconds())
		given.defaults.Options = append(given.defaults.Options, fmt.Sprintf("ConnectTimeout=%.0f", seconds))
	}
	return given, nil
}

func exists(file string) bool {
	_, err := os.Stat(file)
	return !errors.Is(err, fs.ErrNotExist)
}

// readHosts returns the hosts in the state that the command line names, in the state's order. There may be none.
func readHosts(cmd *cobra.Command) ([]*host, error) {
	given, err := readAccess(cmd)
	if err != nil {
		return nil, err
	}
	resources, err := readState(cmd)
	if err != nil {
		return nil, err
	}
	return hostsOf(resources, given)
}

func hostsOf(resources []stateResource, given access) ([]*host, error) {
	var hosts []*host
	for _, resource := range resources {
		if resource.Type != deploymentType || resource.Mode != tfjson.ManagedResourceMode || resource.Deposed {
			continue
		}
		h := &host{stateResource: resource, access: given}
		if err := resource.decode(&h.deployment); err != nil {
			return nil, err
		}
		hosts = append(hosts, h)
	}
	nameHosts(hosts)
	return hosts, nil
}

// errNoPinnedKey stands where the provider would learn a key, which the command could not keep.
var errNoPinnedKey = errors.New("the state has no host key for this host, so it cannot be told from another machine. " +
	"An apply that reaches the host records its key")

// routes returns the way to the host that the provider's refresh takes, held to the pinned key.
func (h *host) routes() (target.Routes, error) {
	machine := target.Target{
		Host:       h.Host,
		InstanceID: h.InstanceID,
		SSH:        h.SSH.settings(),
		Defaults:   h.access.defaults.settings(),
		PinnedKey:  h.HostKey,
	}
	// The key file in state is that of whoever applied last. So --identity goes before it, and the agent is asked
	// on a machine that lacks it.
	if !exists(remote.UserFile(machine.SSH.PrivateKeyFile)) {
		machine.SSH.PrivateKeyFile = ""
	}
	var spareKeyFile string
	if machine.Defaults.PrivateKeyFile != "" {
		spareKeyFile = machine.SSH.PrivateKeyFile
		machine.SSH.PrivateKeyFile = ""
	}
	routes := machine.Routes(nil, nil)
	routes.Main.SpareKeyFile = spareKeyFile
	if routes.Main.HostKey == "" {
		return target.Routes{}, errNoPinnedKey
	}
	return routes, nil
}

// open logs in to a host that is to be changed. It tries until --timeout has passed, and later waits for a lost
// connection as long as an apply does. events may be nil. The caller must Close the result.
func (h *host) open(ctx context.Context, events func(deploy.Event)) (*deploy.Host, error) {
	routes, err := h.routes()
	if err != nil {
		return nil, err
	}
	return h.openBy(ctx, routes, events)
}

func (h *host) openBy(ctx context.Context, routes target.Routes, events func(deploy.Event)) (*deploy.Host, error) {
	ctx, cancel := context.WithTimeout(ctx, h.access.timeout)
	defer cancel()
	return deploy.Open(ctx, routes, events)
}

// openOnce is open with a single try, so that a host which refuses the connection is reported at once.
func (h *host) openOnce(ctx context.Context) (*deploy.Host, error) {
	routes, err := h.routes()
	if err != nil {
		return nil, err
	}
	return h.openBy(ctx, target.Routes{Main: routes.Main}, nil)
}
