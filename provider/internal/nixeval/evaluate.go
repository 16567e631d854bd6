package nixeval

import (
	"bytes"
	"context"
	"crypto/sha256"
	_ "embed"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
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
func (b *Builder) evaluate(
	ctx context.Context,
	req Request,
	release *version.Version,
	local *folder,
) (description, error) {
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
		if !local.nixCanParsePath(release) {
			if reference, err = local.copyTo(ctx, scratch); err != nil {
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
	// flake.lock is not written: a plan must change no file, and the reads of a fleet would race for it.
	args := []string{"eval", "--json", "--no-write-lock-file", reference + "#nixosConfigurations", "--apply", function}
	out, err := runNix(ctx, log, slices.Concat(args, req.Arguments)...)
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
	lockIsStale := strings.Contains(line, "not writing modified lock file")
	if lockIsStale && !slices.Contains(req.Arguments, "--override-input") {
		return "flake.lock is missing or out of date, so each plan may take other inputs. " +
			"Run `nix flake lock` and add the file to git."
	}
	return ""
}

//go:embed select.nix
var selectFunction string

const (
	// MaxValuesSize is the largest JSON text that Request.Values may hold.
	MaxValuesSize = 16 << 20

	// inlineLimit keeps the expression under Linux's 128 KiB for one argument,
	// even if quoting doubles the values.
	inlineLimit = 48 << 10
)

var stringEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, `$`, `\$`, "\r", `\r`)

// quote returns a Nix string literal.
func quote(text string) string { return `"` + stringEscaper.Replace(text) + `"` }

// expression returns the function that `nix eval` applies to nixosConfigurations.
func expression(req Request, scratch string) (string, error) {
	values, err := valuesExpression(req.Values, scratch)
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("(%s) { name = %s; values = %s; installer = %t; }",
		selectFunction, quote(req.Flake.Name), values, req.Installer), nil
}

func valuesExpression(values []byte, scratch string) (string, error) {
	switch {
	case values == nil:
		return "null", nil
	case len(values) > MaxValuesSize:
		return "", fmt.Errorf("values take %d bytes as JSON, and the limit is %d MiB; keep large data in the flake",
			len(values), MaxValuesSize>>20)
	case len(values) <= inlineLimit:
		return "builtins.fromJSON " + quote(string(bytes.TrimSpace(values))), nil
	}
	// Pure evaluation may read a file whose hash it is given.
	file := filepath.Join(scratch, "terraform-values.json")
	if err := os.WriteFile(file, values, 0o600); err != nil {
		return "", err
	}
	address := url.URL{Scheme: "file", Path: file}
	return fmt.Sprintf(`builtins.fromJSON (builtins.readFile (builtins.fetchurl { url = %s; sha256 = "%x"; }))`,
		quote(address.String()), sha256.Sum256(values)), nil
}
