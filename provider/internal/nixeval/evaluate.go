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
)

// description is what select.nix returns.
type description struct {
	System     *output  `json:"system"`
	DiskScript *output  `json:"diskScript"`
	Names      []string `json:"names"`
	// Warnings are the configuration's. evaluation.run adds those that only Nix's log has.
	Warnings []string `json:"warnings"`
}

type output struct {
	Derivation string `json:"derivation"`
	Path       string `json:"path"`
	Platform   string `json:"platform"`
}

// configurationWarning matches what lib.warn prints under old and new releases of Nix.
var configurationWarning = regexp.MustCompile(`^(?:trace: warning|(?:trace: )?evaluation warning): (.*)`)

// An evaluation is one request on its way through nix eval.
type evaluation struct {
	req Request
	nix installation
	// local is nil for a flake from elsewhere.
	local *folder
	// reference is what Nix is given for the flake. It may name a copy in scratch, a temporary folder.
	reference, scratch string
}

// evaluate instantiates the configuration, unless the cache has the result.
func (b *Builder) evaluate(ctx context.Context, req Request, nix installation, local *folder) (description, error) {
	// The cache's key is read within the limit too. Read before a long wait, it might not be what Nix then evaluates.
	if err := b.evaluations.Acquire(ctx, 1); err != nil {
		return description{}, err
	}
	defer b.evaluations.Release(1)

	scratch, err := os.MkdirTemp("", "cloudless-eval-")
	if err != nil {
		return description{}, err
	}
	defer os.RemoveAll(scratch)

	e := evaluation{req: req, nix: nix, local: local, reference: req.Flake.Source, scratch: scratch}
	if local != nil {
		e.reference = local.reference()
		if !local.nixCanParsePath(nix.release) {
			if e.reference, err = local.copyTo(ctx, scratch); err != nil {
				return description{}, err
			}
		}
	}
	return e.runCached(ctx)
}

// run runs nix eval.
func (e evaluation) run(ctx context.Context) (description, error) {
	req := e.req
	function, err := expression(req, e.scratch)
	if err != nil {
		return description{}, err
	}

	var result description
	logged := loggedWarnings{overridesInput: slices.Contains(req.Arguments, "--override-input")}
	log := func(line string) {
		req.log(line)
		logged.read(line)
	}
	// flake.lock is not written: a plan must change no file, and the reads of a fleet would race for it.
	installable := e.reference + "#nixosConfigurations"
	args := []string{"eval", "--json", "--no-write-lock-file", installable, "--apply", function}
	out, err := runNix(ctx, log, slices.Concat(args, req.Arguments)...)
	if err != nil {
		return description{}, explainEvaluation(ctx, err, req, e.local)
	}
	if err := json.Unmarshal(out, &result); err != nil {
		return description{}, fmt.Errorf("cannot read what nix eval printed: %w", err)
	}
	result.Warnings = logged.addTo(result.Warnings)
	switch {
	case result.System == nil:
		return description{}, &UnknownNameError{Flake: req.Flake, Names: result.Names}
	case req.Installer && result.DiskScript == nil:
		return description{}, fmt.Errorf("%s has no system.build.diskoScript to partition the disk with; "+
			"import nixosModules.fluence, or disko with a layout of your own", req.Flake)
	}
	return result, nil
}

// loggedWarnings collects from Nix's log what the user should be told: lib.warn's messages, and a stale lock file.
type loggedWarnings struct {
	// overridesInput is set when the lock file is expected to differ.
	overridesInput bool
	warnings       []string
	// open is set while further lines may belong to the last warning. Nix indents those.
	open bool
}

func (l *loggedWarnings) read(line string) {
	if l.open && strings.HasPrefix(line, " ") {
		l.warnings[len(l.warnings)-1] += "\n" + strings.TrimSpace(line)
		return
	}
	match := configurationWarning.FindStringSubmatch(line)
	l.open = match != nil
	if l.open {
		l.warnings = append(l.warnings, match[1])
	}
	if strings.Contains(line, "not writing modified lock file") && !l.overridesInput {
		l.warnings = append(l.warnings, "flake.lock is missing or out of date, so each plan may take other inputs. "+
			"Run `nix flake lock` and add the file to git.")
	}
}

// addTo leaves out what is among the warnings already. The log repeats the configuration's, often only in part.
func (l *loggedWarnings) addTo(warnings []string) []string {
	for _, logged := range l.warnings {
		words := strings.Join(strings.Fields(logged), " ")
		repeats := func(known string) bool { return strings.HasPrefix(strings.Join(strings.Fields(known), " "), words) }
		if !slices.ContainsFunc(warnings, repeats) {
			warnings = append(warnings, logged)
		}
	}
	return warnings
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
