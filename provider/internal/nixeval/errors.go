package nixeval

import (
	"context"
	"errors"
	"fmt"
	"os"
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

// attributePath finds the name in the whole path of an attribute, which nix build and nixos-anywhere's modules take.
var attributePath = regexp.MustCompile(`(?s)^(?:\.?nixosConfigurations\.)?"?(.*?)"?(?:\.config\.system\.build\..*)?$`)

func (e *UnknownNameError) Error() string {
	problem := fmt.Sprintf("The flake %q has no NixOS configuration named %q.", e.Flake.Source, e.Flake.Name)
	if e.Flake.Name == "" {
		problem = fmt.Sprintf("Name a configuration after a #, as in %s#NAME.", e.Flake.Source)
	} else if name := attributePath.FindStringSubmatch(e.Flake.Name)[1]; name != e.Flake.Name {
		problem += fmt.Sprintf(" Give the name alone, as for nixos-rebuild: %q.", e.Flake.Source+"#"+name)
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
		`missing system features|unable to start any build|local builds are disabled`)

	// untrustedUser matches the daemon's warnings about a setting or a cache that it ignores.
	untrustedUser = regexp.MustCompile(`you are not a trusted user|ignoring untrusted substituter`)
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
			return untrackedHint(ctx, req.Flake, local, file)
		}
		switch {
		case strings.Contains(output, "does not provide attribute"):
			return "The flake has no nixosConfigurations output."
		case req.Values == nil && strings.Contains(output, "attribute 'terraform' missing"):
			return "The configuration takes the module argument `terraform`. Set `values` to supply it."
		case strings.Contains(output, "cannot find flake") && exists(req.Flake.Source):
			return "That folder has no flake.nix. " + withoutFlakeHint(req.Flake.Source+"/configuration.nix")
		}
		if store, given := settingIn(req.Arguments, "store"); given {
			return storeHint(store)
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

// untrackedHint says how to show Nix a file of the work tree that its repository does not track.
func untrackedHint(ctx context.Context, flake Flake, local *folder, file string) string {
	if inTerragruntCache(file) {
		return terragruntHint(flake)
	}
	repository := findUp(filepath.Join(local.root, file), ".git")
	if repository != local.root && !local.withSubmodules() {
		return fmt.Sprintf("%s is in a submodule, which Nix leaves out. Put ?submodules=1 before the # "+
			"of the flake, or `inputs.self.submodules = true;` into flake.nix.", file)
	}
	inner, _ := filepath.Rel(repository, filepath.Join(local.root, file))
	if _, err := git(ctx, repository, "check-ignore", "--", inner); err == nil {
		return fmt.Sprintf("Git ignores %s, so Nix cannot see it. Unless it is a secret, "+
			"run `git add --force %s` in %s.", file, shellquote.Join(inner), repository)
	}
	return fmt.Sprintf("Git does not track %s, so Nix cannot see it. "+
		"Run `git add %s` in %s; no commit is needed.", file, shellquote.Join(inner), repository)
}

func inTerragruntCache(path string) bool { return strings.Contains(path, ".terragrunt-cache") }

// startsInTerragruntCache reports whether a source that failed leads astray because Terragrunt has
// copied the module. local is nil if the source leads nowhere.
func startsInTerragruntCache(source string, local *folder) bool {
	if local != nil && local.flakeText() != nil {
		return inTerragruntCache(local.dir)
	}
	_, path := cutLocalScheme(source)
	workingDir, _ := os.Getwd()
	return inTerragruntCache(path) || (!filepath.IsAbs(path) && inTerragruntCache(workingDir))
}

func terragruntHint(flake Flake) string {
	return fmt.Sprintf("Terragrunt runs Terraform in a copy under .terragrunt-cache, which git does not track and "+
		"from which a relative folder starts. Pass the flake's own folder in the inputs of terragrunt.hcl, "+
		`such as flake = "${get_repo_root()}#%[1]s" or "${get_terragrunt_dir()}#%[1]s".`, flake.Name)
}

// withoutFlakeHint leads from a configuration.nix to a deployment.
func withoutFlakeHint(file string) string {
	if strings.HasPrefix(file, "<") {
		file = "./configuration.nix"
	}
	return fmt.Sprintf("To deploy a configuration without a flake, build it with "+
		"`nix-build '<nixpkgs/nixos>' -A system -I %s`, and give ./result as `system` in place of `flake`.",
		shellquote.Join("nixos-config="+file))
}

func storeHint(store string) string {
	if strings.HasPrefix(store, "ssh") {
		return fmt.Sprintf("--store puts the system into %s, but a deployment copies from this machine's store. "+
			`To build there, pass "--builders" in its place, or give modules/nixos arguments = ["--build-host", HOST].`,
			store)
	}
	return fmt.Sprintf("--store applies to the build alone, so a deployment does not find the system in %s. "+
		"Leave it out, and run Terraform with NIX_REMOTE=%s, which applies to both.", store, shellquote.Join(store))
}

const untrustedUserHint = "The Nix daemon takes builders, caches and most other settings only from a trusted user. " +
	"Add yourself to trusted-users in /etc/nix/nix.conf, or put the setting there, and restart the daemon."

// wrongPlatformHint lists the ways to a system that this machine cannot build. platform is empty if it is not known.
func wrongPlatformHint(platform string) string {
	problem := "This machine cannot build the system"
	if platform != "" {
		problem += ", which is for " + platform
	}
	return problem + ". To build it on the server, set `build_on_target = true` on the module, or on the resource " +
		"with `build = false` on the data source. Or give Nix a remote builder of that kind (`builders` in nix.conf, " +
		"or nix-darwin's linux-builder on a Mac), or build it in CI and deploy the finished path."
}

// explainBuild words a failed build. ignoredSetting says that the daemon warned of one.
func explainBuild(err error, req Request, platform string, ignoredSetting bool) error {
	return explain(err, func(output string) string {
		var hints []string
		wrongPlatform := cannotBuildHere.MatchString(output)
		if wrongPlatform {
			hints = append(hints, wrongPlatformHint(platform))
		}
		// Older daemons ignore an untrusted user's builders without a word.
		builders, _ := settingIn(req.Arguments, "builders")
		if ignoredSetting || (wrongPlatform && builders != "") {
			hints = append(hints, untrustedUserHint)
		}
		if store, given := settingIn(req.Arguments, "store"); given {
			hints = append(hints, storeHint(store))
		}
		return strings.Join(hints, "\n\n")
	})
}
