package nixeval

import (
	"bytes"
	"crypto/sha256"
	_ "embed"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
)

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
	return fmt.Sprintf("(%s) { name = %s; values = %s; installer = %t; }", selectFunction, quote(req.Flake.Name), values, req.Installer), nil
}

func valuesExpression(values []byte, scratch string) (string, error) {
	switch {
	case values == nil:
		return "null", nil
	case len(values) > MaxValuesSize:
		return "", fmt.Errorf("values take %d bytes as JSON, and the limit is %d MiB; keep large data in the flake", len(values), MaxValuesSize>>20)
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
