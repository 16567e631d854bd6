package deploy

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy/rebuild"
)

// rebuildSystem lets nixos-rebuild copy and activate. One job places the files
// before it, and another sets late owners, restarts units and prunes after it.
func (d *deployment) rebuildSystem(ctx context.Context) error {
	var (
		needed  bool
		restart []string
	)
	err := d.converge(ctx, func(host *Status) *job {
		j := d.draw(host)
		needed = j.activate || j.install && (d.Reactivate || host.Boot != string(d.System))
		if !needed {
			return j
		}
		restart = j.restartUnits
		return &job{before: host, files: j.files, staged: true}
	})
	if err != nil || !needed {
		return err
	}

	before := d.result.Host
	d.say("running nixos-rebuild %s", d.Action)
	runErr := rebuild.Run(ctx, rebuild.Request{
		Conn:   d.conn,
		System: string(d.System), Built: d.local, Flake: d.Rebuild.Flake, Arguments: d.Rebuild.Arguments,
		Action: string(d.Action), Specialisation: d.Specialisation, Substitute: d.Substitute,
		Output: func(line string) {
			d.say("nixos-rebuild: %s", d.hide(line))
			started := startedUnits(line)
			restart = slices.DeleteFunc(restart, func(unit string) bool { return slices.Contains(started, unit) })
		},
	})
	if runErr != nil {
		runErr = hiddenError{runErr, d.hide(runErr.Error())}
	}
	if err := d.reconnect(ctx); err != nil {
		return cmp.Or(runErr, err)
	}

	d.Reactivate, d.NoRollback, d.systemChanged = false, true, true
	var mismatch error
	err = d.converge(ctx, func(host *Status) *job {
		j := d.draw(host)
		if j.activate || d.Action.Installs() && host.Boot != string(d.System) {
			mismatch = fmt.Errorf("nixos-rebuild left the host with %s, but system is %s; give both the same flake and arguments",
				cmp.Or(host.System(d.Action), "no system"), d.System)
			j.staged = true
		}
		j.activate, j.install = false, j.install && mismatch == nil && runErr == nil
		j.restartUnits = append(j.restartUnits, restart...)
		j.restartForFiles()
		return j
	})
	after := d.result.Host
	d.result.Applied = d.result.Applied || after.Running != before.Running || after.Boot != before.Boot
	return cmp.Or(runErr, err, mismatch)
}

// startedUnits returns the units that a line of switch-to-configuration says it started.
func startedUnits(line string) []string {
	switch lead, units, _ := strings.Cut(strings.TrimSpace(line), ": "); lead {
	case "starting the following units", "restarting the following units", "the following new units were started":
		return strings.Split(units, ", ")
	}
	return nil
}

// A hiddenError is an error whose text has been cleared of secrets.
type hiddenError struct {
	err  error
	text string
}

func (e hiddenError) Error() string { return e.text }
func (e hiddenError) Unwrap() error { return e.err }
