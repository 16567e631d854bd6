// Package version holds the release number. The VERSION file beside it is the
// only place where that number is written; Nix and the Makefile read it too.
package version

import (
	_ "embed"
	"strings"
)

//go:embed VERSION
var file string

// String returns the release number, such as "1.2.3".
func String() string { return strings.TrimSpace(file) }
