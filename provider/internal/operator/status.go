package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

const statusHelp = `Asks the hosts what they run, all at once, and changes nothing. Without a name it asks every host.

The exit status is 3 if a host needs attention: it cannot be reached, has another system than the one
that was deployed, has failed units, needs a reboot, is held after a rollback, or has a deployment
that is under way or was left unfinished.`

const statusExamples = `  cloudless status
  cloudless status web db --timeout 3s
  cloudless status --json | jq -r '.[] | select(.drift) | .name'`

func statusCommand() *cobra.Command {
	var asJSON bool
	cmd := takesHosts(&cobra.Command{
		Use:     "status [HOSTS]",
		Short:   "Show what each host runs, and whether it needs attention",
		Long:    statusHelp,
		Example: statusExamples,
		RunE: func(cmd *cobra.Command, names []string) error {
			hosts, err := selectHostsOrAll(cmd, names)
			if err != nil {
				return err
			}
			return showStatus(cmd, hosts, asJSON)
		},
	})
	cmd.Flags().BoolVar(&asJSON, "json", false, "print an array with an object for each host")
	return cmd
}

// A hostStatus is one element of `status --json`. What only the host can tell is null while it is not reachable.
type hostStatus struct {
	Name      string  `json:"name"`
	Address   string  `json:"address"`
	Host      string  `json:"host"`
	Group     *string `json:"group"`
	Reachable bool    `json:"reachable"`
	Error     *string `json:"error"`

	DeployedSystem *string  `json:"deployed_system"`
	RunningSystem  *string  `json:"running_system"`
	BootSystem     *string  `json:"boot_system"`
	Drift          *bool    `json:"drift"`
	Generation     *int     `json:"generation"`
	FailedUnits    []string `json:"failed_units"`
	RebootRequired *bool    `json:"reboot_required"`
	// Hold is the system that a rollback has left.
	Hold *string `json:"hold"`

	// Attention says in words what is wrong. It is empty for a host that is well.
	Attention []string `json:"attention"`
}

func showStatus(cmd *cobra.Command, hosts []*host, asJSON bool) error {
	statuses := make([]hostStatus, len(hosts))
	failures := atOnce(hosts, func(i int, h *host) error {
		deployed := h.request()
		seen, err := h.askStatus(cmd.Context(), deployed)
		statuses[i] = judgeHost(h, deployed, seen, err)
		return err
	})
	if cmd.Context().Err() != nil {
		return exitError{code: exitInterrupted}
	}

	var err error
	if asJSON {
		err = printJSON(cmd.OutOrStdout(), statuses)
	} else {
		_, err = fmt.Fprint(cmd.OutOrStdout(), statusTable(statuses))
		reportFailures(cmd.ErrOrStderr(), hosts, failures)
	}
	for _, status := range statuses {
		if err == nil && len(status.Attention) > 0 {
			return exitError{code: exitAttention}
		}
	}
	return err
}

// askStatus gives the login and the answer one timeout together.
func (h *host) askStatus(ctx context.Context, deployed deploy.Request) (status *deploy.Status, err error) {
	ctx, cancel := context.WithTimeout(ctx, h.access.timeout)
	defer cancel()
	err = h.visit(ctx, func(opened *deploy.Host) error {
		status, err = opened.Inspect(ctx, deploy.Query{System: deployed.System, Specialisation: deployed.Specialisation})
		return err
	})
	return status, err
}

// judgeHost compares what a host has said with what was deployed to it. failure is why it has said nothing.
func judgeHost(h *host, deployed deploy.Request, seen *deploy.Status, failure error) hostStatus {
	status := hostStatus{
		Name:           h.Label,
		Address:        h.Address,
		Host:           h.Host,
		Group:          nullIfZero(h.group()),
		DeployedSystem: nullIfZero(h.SystemPath),
		Attention:      []string{},
	}
	if failure != nil {
		status.Error = new(failure.Error())
		status.Attention = []string{describeUnreached(failure)}
		return status
	}

	runsAnother := deployed.Action.Activates() && (seen.Running == "" || seen.Running != seen.Target)
	bootsAnother := deployed.Action.Installs() && seen.Boot != string(deployed.System)
	failed := deployed.UnexpectedFailures(seen)
	status.Reachable = true
	status.RunningSystem = nullIfZero(seen.Running)
	status.BootSystem = nullIfZero(seen.Boot)
	status.Drift = new(runsAnother || bootsAnother)
	status.Generation = nullIfZero(seen.Generation)
	status.FailedUnits = append([]string{}, seen.FailedUnits...)
	status.RebootRequired = new(deployed.Action.RebootRequired(seen))
	held := deploy.HoldInForce(seen)
	status.Hold = nullIfZero(held)

	note := func(applies bool, text string) {
		if applies {
			status.Attention = append(status.Attention, text)
		}
	}
	note(seen.Busy, "a deployment is under way")
	note(!seen.Busy && (seen.Interrupted || seen.Drained), "a deployment was left unfinished")
	note(held != "", "held: rolled back from "+systemLabel(held))
	// A hold explains the drift that it has caused.
	if !deployed.HeldBy(seen) {
		note(runsAnother, "drift: deployed was "+systemLabel(h.SystemPath))
		note(bootsAnother && !runsAnother, "drift: would boot "+systemLabel(seen.Boot))
	}
	note(len(failed) > 0, "failed: "+strings.Join(failed, ", "))
	note(*status.RebootRequired, "needs a reboot")
	return status
}

// describeUnreached tells a host that answers, and is not the same or does not let us in, from one that is down.
func describeUnreached(failure error) string {
	switch {
	case errors.As(failure, new(*remote.HostKeyError)):
		return "not reachable: host key refused"
	case errors.As(failure, new(*remote.LoginError)):
		return "not reachable: login refused"
	}
	return "not reachable"
}

func nullIfZero[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}

func statusTable(statuses []hostStatus) string {
	rows := [][]string{{"NAME", "HOST", "GENERATION", "SYSTEM", "STATUS"}}
	for _, status := range statuses {
		generation := "-"
		if status.Generation != nil {
			generation = strconv.Itoa(*status.Generation)
		}
		system := "-"
		if status.RunningSystem != nil {
			system = systemLabel(*status.RunningSystem)
		}
		verdict := cmp.Or(strings.Join(status.Attention, "; "), "ok")
		rows = append(rows, []string{status.Name, status.Host, generation, system, verdict})
	}
	return formatRows(rows)
}
