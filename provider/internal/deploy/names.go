package deploy

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
)

const (
	journalPath   = "/var/lib/cloudless/journal"
	maxPathLength = 1024
	maxNameLength = 255
)

// Within reports whether a clean path is dir or lies below it.
func Within(name, dir string) bool { return strings.HasPrefix(name+"/", dir+"/") }

// CheckPath refuses what cannot be a file's path on a host.
func CheckPath(name string) error {
	switch {
	case !path.IsAbs(name) || name == "/" || path.Clean(name) != name:
		return errors.New("a path on the host starts with /, and has no //, . or .. and no / at its end")
	case len(name) > maxPathLength || slices.ContainsFunc(strings.Split(name, "/"), func(part string) bool { return len(part) > maxNameLength }):
		return fmt.Errorf("a path has at most %d bytes, and each name in it at most %d", maxPathLength, maxNameLength)
	case strings.ContainsFunc(name, unicode.IsControl) || strings.HasSuffix(name, " "):
		return errors.New("a path has no control character and does not end in a space")
	case Within(name, nixstore.Dir):
		return errors.New("the Nix store is read-only and readable by everyone; choose a path outside it")
	case Within(name, journalPath), Within(name, "/run/cloudless"), Within(SecretsDir, name):
		return errors.New("the provider uses this path itself")
	}
	return nil
}

var (
	accountPattern = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.@$-]{0,255}$`)
	unitPattern    = regexp.MustCompile(`^[A-Za-z0-9_:\\*?][A-Za-z0-9_:.@\\*?-]{0,254}$`)
	unitSuffix     = regexp.MustCompile(`(\*|\.(service|socket|target|timer|path|mount|automount|swap|slice|scope|device))$`)
)

// CheckAccount refuses what is neither the name nor the number of a user or group.
func CheckAccount(name string) error {
	if !accountPattern.MatchString(name) {
		return fmt.Errorf("%q is not the name or number of a user or group", name)
	}
	return nil
}

// ParseMode reads permissions in octal, such as "0440".
func ParseMode(text string) (uint32, error) {
	mode, err := strconv.ParseUint(strings.TrimSpace(text), 8, 32)
	if err != nil || mode > 0o777 {
		return 0, fmt.Errorf("%q is not a mode in octal between \"0000\" and \"0777\", such as \"0440\"", text)
	}
	return uint32(mode), nil
}

// ParseUnitPattern completes a name as systemctl does, so that nginx is nginx.service. It may hold * and ?.
func ParseUnitPattern(text string) (string, error) {
	name := strings.TrimSpace(text)
	if !unitPattern.MatchString(name) {
		return "", fmt.Errorf("%q is not the name of a systemd unit, such as nginx.service", text)
	}
	if !unitSuffix.MatchString(name) {
		name += ".service"
	}
	return name, nil
}

// ParseUnit is ParseUnitPattern for the name of one unit.
func ParseUnit(text string) (string, error) {
	if strings.ContainsAny(text, "*?") {
		return "", fmt.Errorf("%q is a pattern; name each unit", text)
	}
	return ParseUnitPattern(text)
}
