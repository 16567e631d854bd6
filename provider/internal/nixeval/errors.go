package nixeval

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/kballard/go-shellquote"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/subprocess"
)

// A NixError is Nix's own account of a failure.
type NixError struct {
	Output string
	// Hint is the next step, where the cause is a known one.
	Hint string
}

func (e *NixError) Error() string { return strings.TrimSpace(e.Output + "\n\n" + e.Hint) }

// An UnknownNameError reports a configuration that the flake does not have.
type UnknownNameError struct {
	Flake Flake
	Names []string
}

func (e *UnknownNameError) Error() string {
	problem := fmt.Sprintf("The flake %q has no NixOS configuration named %q.", e.Flake.Source, e.Flake.Name)
	if e.Flake.Name == "" {
		problem = fmt.Sprintf("Name a configuration after a #, as in %s#NAME.", e.Flake.Source)
	} else if strings.HasPrefix(e.Flake.Name, "nixosConfigurations.") {
		problem += ` Leave out "nixosConfigurations.", as for nixos-rebuild.`
	}
	if len(e.Names) == 0 {
		return problem + " Its nixosConfigurations is empty."
	}
	return problem + " It has: " + strings.Join(e.Names, ", ") + "."
}

var (
	// sourceFile finds the files of a flake that an error names, as several releases of Nix print them.
	sourceFile = regexp.MustCompile(`(?:-source/|»/|[Pp]ath '/?)([^'"\n]+)['"]`)

	cannotBuildHere = regexp.MustCompile(`(?i)is required to build|required system|platform mismatch|` +
		`missing system features|unable to start any build`)
)

// explain turns a failed run of Nix into a NixError, and leaves other errors as they are.
func explain(err error, hint func(output string) string) error {
	var exit *subprocess.ExitError
	if !errors.As(err, &exit) || exit.Code < 0 {
		return err
	}
	return &NixError{Output: exit.Output, Hint: hint(exit.Output)}
}

func explainEvaluation(ctx context.Context, err error, req Request, local *folder) error {
	return explain(err, func(output string) string {
		if file := untrackedFileIn(ctx, output, local); file != "" {
			return fmt.Sprintf("Git does not track %s, so Nix cannot see it. "+
				"Run `git add %s` in %s; no commit is needed.", file, shellquote.Join(file), local.root)
		}
		switch {
		case strings.Contains(output, "does not provide attribute"):
			return "The flake has no nixosConfigurations output."
		case req.Values == nil && strings.Contains(output, "attribute 'terraform' missing"):
			return "The configuration takes the module argument `terraform`. Set `values` to supply it."
		}
		return ""
	})
}

func untrackedFileIn(ctx context.Context, output string, local *folder) string {
	if local == nil {
		return ""
	}
	flakeFile, _ := filepath.Rel(local.root, filepath.Join(local.dir, "flake.nix"))
	candidates := []string{flakeFile}
	for _, match := range sourceFile.FindAllStringSubmatch(output, -1) {
		_, name, found := strings.Cut(match[1], "-source/")
		if !found {
			name = match[1]
		}
		candidates = append(candidates, name)
	}
	for _, name := range candidates {
		if filepath.IsLocal(name) && local.untracked(ctx, name) {
			return name
		}
	}
	return ""
}

func explainBuild(err error, platform string) error {
	return explain(err, func(output string) string {
		if !cannotBuildHere.MatchString(output) {
			return ""
		}
		return fmt.Sprintf("This machine cannot build the system, which is for %s. "+
			"Give Nix a remote builder of that kind (`builders` in nix.conf, or nix-darwin's linux-builder "+
			"on a Mac), build it in CI and deploy the finished path, "+
			`or build on the server by giving modules/nixos arguments = ["--build-host", HOST].`, platform)
	})
}
