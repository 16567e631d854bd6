package remote

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
)

var optionPattern = regexp.MustCompile(`^(?:-o\s*)?([A-Za-z][A-Za-z0-9]*)(?:\s*=\s*|\s+)([^=\s\x00][^\r\n\x00]*)$`)

// An option is one setting as for ssh -o. Its name is in lower case.
type option struct{ name, value string }

type options []option

func parseOptions(texts []string) (options, error) {
	var parsed options
	for _, text := range texts {
		match := optionPattern.FindStringSubmatch(strings.TrimSpace(text))
		if match == nil {
			return nil, fmt.Errorf("%q is not an SSH option: write one Name=value in each element, such as \"ConnectTimeout=10\"", text)
		}
		parsed = append(parsed, option{strings.ToLower(match[1]), match[2]})
	}
	return parsed, nil
}

// CheckOptions refuses malformed options and, where OpenSSH is installed, those that it does not know.
func CheckOptions(ctx context.Context, texts []string) error {
	parsed, err := parseOptions(texts)
	if err != nil || len(parsed) == 0 {
		return err
	}
	// Canonicalising would look the placeholder up in the DNS.
	parsed = append(options{{"canonicalizehostname", "no"}}, parsed...)
	if _, err := askOpenSSH(ctx, os.DevNull, "host", parsed); err != nil && !is[noOpenSSH](err) {
		return err
	}
	return nil
}

// SetsOption reports whether texts hold an option with one of the names.
func SetsOption(texts []string, names ...string) bool {
	parsed, _ := parseOptions(texts)
	return len(parsed.only(names...)) > 0
}

func (o options) only(names ...string) options {
	return slices.DeleteFunc(slices.Clone(o), func(opt option) bool {
		return !slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, opt.name) })
	})
}

// first returns the value that counts, or "" if the option is unset or "none".
func (o options) first(name string) string {
	if values := o.all(name); len(values) > 0 && !strings.EqualFold(values[0], "none") {
		return values[0]
	}
	return ""
}

func (o options) all(name string) []string {
	var values []string
	for _, opt := range o.only(name) {
		values = append(values, opt.value)
	}
	return values
}

func (o options) enabled(name string) bool {
	return slices.Contains([]string{"yes", "true"}, strings.ToLower(o.first(name)))
}
