package nixeval

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/go-version"
)

// description is what select.nix returns.
type description struct {
	System     *output  `json:"system"`
	DiskScript *output  `json:"diskScript"`
	Names      []string `json:"names"`

	warnings []string
}

type output struct {
	Derivation string `json:"derivation"`
	Path       string `json:"path"`
	Platform   string `json:"platform"`
}

// configurationWarning matches what lib.warn prints under old and new releases of Nix.
var configurationWarning = regexp.MustCompile(`^(?:trace: warning|(?:trace: )?evaluation warning): (.*)`)

// evaluate instantiates the configuration. local is nil for a flake from elsewhere.
func (b *Builder) evaluate(ctx context.Context, req Request, release *version.Version, local *folder) (description, error) {
	if err := b.evaluations.Acquire(ctx, 1); err != nil {
		return description{}, err
	}
	defer b.evaluations.Release(1)

	scratch, err := os.MkdirTemp("", "cloudless-eval-")
	if err != nil {
		return description{}, err
	}
	defer os.RemoveAll(scratch)

	reference := req.Flake.Source
	if local != nil {
		reference = local.reference()
		if !local.nameable(release) {
			if reference, err = local.stage(ctx, scratch); err != nil {
				return description{}, err
			}
		}
	}
	function, err := expression(req, scratch)
	if err != nil {
		return description{}, err
	}

	var result description
	log := func(line string) {
		req.log(line)
		if warning := warningIn(line, req); warning != "" && !slices.Contains(result.warnings, warning) {
			result.warnings = append(result.warnings, warning)
		}
	}
	// A plan changes nothing, and the reads of a fleet would race to write flake.lock.
	args := []string{"eval", "--json", "--no-write-lock-file", reference + "#nixosConfigurations", "--apply", function}
	out, err := b.nix.command(ctx, log, slices.Concat(args, req.Arguments)...)
	if err != nil {
		return description{}, explainEvaluation(ctx, err, req, local)
	}
	if err := json.Unmarshal(out, &result); err != nil {
		return description{}, fmt.Errorf("cannot read what nix eval printed: %w", err)
	}
	switch {
	case result.System == nil:
		return description{}, &UnknownNameError{Flake: req.Flake, Names: result.Names}
	case req.Installer && result.DiskScript == nil:
		return description{}, fmt.Errorf("%s has no system.build.diskoScript to partition the disk with; "+
			"import nixosModules.fluence, or disko with a layout of your own", req.Flake)
	}
	return result, nil
}

// warningIn returns what the user should be told about a line of Nix's log, if anything.
func warningIn(line string, req Request) string {
	if match := configurationWarning.FindStringSubmatch(line); match != nil {
		return match[1]
	}
	if strings.Contains(line, "not writing modified lock file") && !slices.Contains(req.Arguments, "--override-input") {
		return "flake.lock is missing or out of date, so each plan may take other inputs. Run `nix flake lock` and add the file to git."
	}
	return ""
}
