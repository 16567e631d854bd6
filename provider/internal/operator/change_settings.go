package operator

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy/rebuild"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/rollout"
)

const (
	skipChecksFlag = "skip-checks"
	skipHooksFlag  = "skip-hooks"
	// defaultChangeTimeout is as long as the provider gives an update.
	defaultChangeTimeout = time.Hour
)

// changeArguments are those of a deployment that say how its host is changed. The provider has validated them.
type changeArguments struct {
	Reboot             string `json:"reboot"`
	Rollback           bool   `json:"rollback"`
	InstallBootloader  bool   `json:"install_bootloader"`
	SubstituteOnTarget bool   `json:"substitute_on_target"`
	NixOSRebuild       *struct {
		Flake     string   `json:"flake"`
		Arguments []string `json:"arguments"`
	} `json:"nixos_rebuild"`

	HealthChecks []struct {
		Command string       `json:"command"`
		URL     string       `json:"url"`
		Timeout durationText `json:"timeout"`
	} `json:"health_checks"`
	IgnoreFailedUnits []string `json:"ignore_failed_units"`
	Hooks             struct {
		Before []hookArgument `json:"before"`
		After  []hookArgument `json:"after"`
	} `json:"hooks"`
	Secrets map[string]struct {
		Path       string `json:"path"`
		SourceFile string `json:"source_file"`
	} `json:"secrets"`

	ActivationTimeout durationText `json:"activation_timeout"`
	BootTimeout       durationText `json:"boot_timeout"`
	ConfirmTimeout    durationText `json:"confirm_timeout"`
	Timeouts          struct {
		Update durationText `json:"update"`
	} `json:"timeouts"`
}

type hookArgument struct {
	Command string       `json:"command"`
	Local   bool         `json:"local"`
	Timeout durationText `json:"timeout"`
}

// A durationText is a duration as the user wrote it, such as "1M 30S".
type durationText string

// value gives zero, and so the engine's default, for a duration that is unset.
func (d durationText) value() time.Duration {
	parsed, _ := time.ParseDuration(strings.ToLower(strings.Join(strings.Fields(string(d)), "")))
	return parsed
}

// changeSettings say how a host is changed: as its deployment would, less what the command line leaves out.
type changeSettings struct {
	deploy.Settings
	hooks rollout.Hooks
	soak  time.Duration
}

// addSkipFlags gives a command the flags that readSettings reads.
func addSkipFlags(cmd *cobra.Command) {
	cmd.Flags().Bool(skipChecksFlag, false, "leave out the deployment's health checks and soak")
	cmd.Flags().Bool(skipHooksFlag, false, "leave out the deployment's hooks")
}

func readSettings(cmd *cobra.Command, h *host) changeSettings {
	var settings changeSettings
	settings.Request = h.request()
	for _, name := range slices.Sorted(maps.Keys(h.Secrets)) {
		if path := strings.TrimSpace(h.Secrets[name].Path); path != "" {
			settings.SecretPaths = append(settings.SecretPaths, path)
		}
	}
	if skipChecks, _ := cmd.Flags().GetBool(skipChecksFlag); !skipChecks {
		settings.Request.HealthChecks = h.healthChecks()
		settings.soak = h.Rollout.Soak.value()
	}
	if skipHooks, _ := cmd.Flags().GetBool(skipHooksFlag); !skipHooks {
		settings.hooks.Before = hooksOf("before", h.Hooks.Before)
		settings.hooks.After = hooksOf("after", h.Hooks.After)
	}
	return settings
}

// request returns what the last apply asked of the host, without its files and health checks.
func (d deployment) request() deploy.Request {
	forRebuild, _ := rebuild.ParseArguments(d.rebuildArguments())
	request := deploy.Request{
		System:            nixstore.Path(d.SystemPath),
		Specialisation:    cmp.Or(strings.TrimSpace(d.Specialisation), forRebuild.Specialisation),
		Action:            d.action(),
		Reboot:            deploy.RebootPolicy(strings.ToLower(d.Reboot)),
		InstallBootloader: d.InstallBootloader,
		// Beside nixos_rebuild, rollback = false only accepts that nixos-rebuild has no trial.
		NoRollback:        !d.Rollback && d.NixOSRebuild == nil,
		ActivationTimeout: d.ActivationTimeout.value(),
		BootTimeout:       d.BootTimeout.value(),
		ConfirmTimeout:    d.ConfirmTimeout.value(),
	}
	for _, text := range d.IgnoreFailedUnits {
		if pattern, err := deploy.ParseUnitPattern(text); err == nil {
			request.IgnoreFailedUnits = append(request.IgnoreFailedUnits, pattern)
		}
	}
	return request
}

func (a changeArguments) rebuildArguments() []string {
	if a.NixOSRebuild == nil {
		return nil
	}
	return a.NixOSRebuild.Arguments
}

func (a changeArguments) healthChecks() []deploy.HealthCheck {
	var checks []deploy.HealthCheck
	for _, check := range a.HealthChecks {
		checks = append(checks, deploy.HealthCheck{Command: check.Command, URL: check.URL, Timeout: check.Timeout.value()})
	}
	return checks
}

func hooksOf(list string, arguments []hookArgument) []deploy.Hook {
	var hooks []deploy.Hook
	for i, hook := range arguments {
		hooks = append(hooks, deploy.Hook{
			Name:    fmt.Sprintf("hooks.%s[%d]", list, i),
			Command: hook.Command,
			Local:   hook.Local,
			Timeout: hook.Timeout.value(),
		})
	}
	return hooks
}
