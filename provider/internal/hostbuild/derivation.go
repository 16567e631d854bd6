package hostbuild

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
)

// builtinPlatform is that of derivations which Nix carries out itself, on any machine.
const builtinPlatform = "builtin"

// A Derivation is what a .drv file says about where it can be built, from what, and with what result.
type Derivation struct {
	Path nixstore.Path
	// Platform is that of the machine which builds it, such as x86_64-linux.
	Platform string
	// Outputs are by name. The path of one that is content-addressed is empty.
	Outputs map[string]nixstore.Path
	// Inputs has the names of the outputs that are needed of other derivations.
	Inputs map[nixstore.Path][]string
}

// A DerivationError means that a derivation cannot be read, or does not make the path that was asked for.
type DerivationError struct{ Err error }

func (e *DerivationError) Error() string { return e.Err.Error() }
func (e *DerivationError) Unwrap() error { return e.Err }

// IsDerivation reports whether a text is the store path of a .drv file.
func IsDerivation(path nixstore.Path) bool {
	_, err := nixstore.ParsePath(string(path))
	return err == nil && strings.HasSuffix(string(path), ".drv")
}

// ReadDerivation reads a derivation in the local store. Its error is a *DerivationError.
func ReadDerivation(ctx context.Context, store nixstore.Store, path nixstore.Path) (Derivation, error) {
	if !IsDerivation(path) {
		err := fmt.Errorf("%q is not a derivation, which looks like %s/HASH-NAME.drv", path, nixstore.Dir)
		return Derivation{}, &DerivationError{err}
	}
	text, err := store.ReadFile(ctx, path, "")
	if missing, ok := errors.AsType[*nixstore.MissingError](err); ok {
		return Derivation{}, &DerivationError{missing}
	} else if err != nil {
		return Derivation{}, &DerivationError{err}
	}
	derivation, err := parseDerivation(string(text))
	if err != nil {
		return Derivation{}, &DerivationError{fmt.Errorf("cannot read %s: %w", path, err)}
	}
	derivation.Path = path
	return derivation, nil
}

// CheckOutput gives a *DerivationError unless the derivation makes that path.
func (d Derivation) CheckOutput(path nixstore.Path) error {
	_, err := d.outputName(path)
	return err
}

func (d Derivation) outputName(path nixstore.Path) (string, error) {
	var others []string
	for _, name := range slices.Sorted(maps.Keys(d.Outputs)) {
		switch output := d.Outputs[name]; output {
		case "":
			err := fmt.Errorf("%s is content-addressed, so the path that it makes cannot be planned", d.Path)
			return "", &DerivationError{err}
		case path:
			return name, nil
		default:
			others = append(others, string(output))
		}
	}
	return "", &DerivationError{fmt.Errorf("%s makes %s, and not %s", d.Path, strings.Join(others, " and "), path)}
}

// BuildsOn reports whether a machine that runs the programs of those platforms can build the derivation.
func (d Derivation) BuildsOn(platforms []string) bool {
	return d.Platform == builtinPlatform || slices.Contains(platforms, d.Platform)
}

// parseDerivation reads the first four fields of a .drv file, whose format every store path depends on:
//
//	Derive([("out","PATH","",""),...],[("DRV",["out",...]),...],["SOURCE",...],"PLATFORM",...
func parseDerivation(text string) (Derivation, error) {
	d := Derivation{Outputs: map[string]nixstore.Path{}, Inputs: map[nixstore.Path][]string{}}
	p := &termParser{rest: text}
	p.expect("Derive(")
	p.list(func() {
		p.expect("(")
		name := p.word()
		p.expect(",")
		d.Outputs[name] = p.path()
		// The hash's algorithm and the hash, of an output that is fixed.
		for range 2 {
			p.expect(",")
			p.word()
		}
		p.expect(")")
	})
	p.expect(",")
	p.list(func() {
		p.expect("(")
		input := p.path()
		p.expect(",")
		p.list(func() { d.Inputs[input] = append(d.Inputs[input], p.word()) })
		p.expect(")")
	})
	p.expect(",")
	p.list(func() { p.path() })
	p.expect(",")
	d.Platform = p.word()
	return d, p.err
}

// A termParser reads the notation of .drv files. After its first error it reads nothing more.
type termParser struct {
	rest string
	err  error
}

func (p *termParser) accept(token string) (found bool) {
	if p.err == nil {
		p.rest, found = strings.CutPrefix(p.rest, token)
	}
	return found
}

func (p *termParser) expect(token string) {
	if !p.accept(token) && p.err == nil {
		p.err = fmt.Errorf("expected %s at %.20q", token, p.rest)
	}
}

// word reads a quoted name, path, hash or platform. None of those holds a space, a control character or an escape.
func (p *termParser) word() string {
	p.expect(`"`)
	end := strings.IndexFunc(p.rest, func(r rune) bool { return r <= ' ' || r > '~' || r == '"' || r == '\\' })
	word := p.rest[:max(end, 0)]
	p.rest = p.rest[len(word):]
	p.expect(`"`)
	return word
}

// path reads a store path, or an empty word.
func (p *termParser) path() (path nixstore.Path) {
	if word := p.word(); word != "" && p.err == nil {
		path, p.err = nixstore.ParsePath(word)
	}
	return path
}

func (p *termParser) list(element func()) {
	p.expect("[")
	if p.accept("]") {
		return
	}
	element()
	for p.accept(",") {
		element()
	}
	p.expect("]")
}
