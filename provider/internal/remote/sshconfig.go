package remote

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"
)

const (
	systemConfig = "/etc/ssh/ssh_config"
	// resolveTimeout bounds ssh -G, which runs the user's Match exec commands.
	resolveTimeout = 30 * time.Second
)

// noOpenSSH is the error where ssh is missing, or cannot run for want of a passwd entry.
type noOpenSSH struct{}

func (noOpenSSH) Error() string { return "OpenSSH is not installed" }

// settingsFor returns the settings for a name: the given ones, then those of
// ssh_config, then the defaults. skipped names a file that had to go unread.
func settingsFor(
	ctx context.Context,
	name, configFile string,
	given, defaults options,
) (_ options, skipped string, _ error) {
	files, err := configFiles(configFile)
	if err != nil {
		return nil, "", err
	}
	ask := func(condition string) (options, error) {
		return askWithDefaults(ctx, files, name, given, defaults, condition)
	}
	settings, err := ask("all")
	if err != nil && strings.Contains(err.Error(), "Bad owner or permissions on /etc/") {
		// In a user namespace root's files belong to nobody, which ssh minds only in included files.
		files = slices.DeleteFunc(files, isSystemConfig)
		settings, err = ask("all")
	}
	if mode := settings.first("canonicalizehostname"); mode != "" && mode != "false" {
		// ssh then reads the files a second time, and the defaults must wait for that.
		settings, err = ask("final all")
	}
	if !is[noOpenSSH](err) {
		return settings, "", err
	}
	if configFile != "" && len(files) > 0 {
		return nil, "", fmt.Errorf("cannot read %s: %w", configFile, err)
	}
	if own := slices.DeleteFunc(files, isSystemConfig); len(own) > 0 {
		skipped = own[0]
	}
	return withoutOpenSSH(name, slices.Concat(given, defaults)), skipped, nil
}

func isSystemConfig(path string) bool { return path == systemConfig }

func configFiles(chosen string) ([]string, error) {
	switch chosen {
	case "":
		return slices.DeleteFunc(
			[]string{UserFile("~/.ssh/config"), systemConfig},
			func(path string) bool { return !exists(path) },
		), nil
	case "none", os.DevNull:
		return nil, nil
	}
	path := UserFile(chosen)
	if _, err := os.Stat(path); err != nil {
		return nil, fmt.Errorf("cannot read the SSH configuration: %w", err)
	}
	return []string{path}, nil
}

// askWithDefaults puts our defaults behind the user's files. Asking ssh about
// those files alone would not tell a User or Port that they name from ssh's own default.
func askWithDefaults(
	ctx context.Context,
	files []string,
	name string,
	given, defaults options,
	condition string,
) (options, error) {
	var text strings.Builder
	for _, file := range files {
		fmt.Fprintf(&text, "Include \"%s\"\n", file)
	}
	fmt.Fprintf(&text, "Match %s\n", condition)
	for _, opt := range defaults {
		fmt.Fprintf(&text, "%s %s\n", opt.name, opt.value)
	}
	wrapper, err := os.CreateTemp("", "cloudless-ssh-config-")
	if err != nil {
		return nil, err
	}
	defer os.Remove(wrapper.Name())
	_, err = wrapper.WriteString(text.String())
	if err := errors.Join(err, wrapper.Close()); err != nil {
		return nil, err
	}
	return askOpenSSH(ctx, wrapper.Name(), name, given)
}

func askOpenSSH(ctx context.Context, configFile, name string, given options) (options, error) {
	program, err := exec.LookPath("ssh")
	if err != nil {
		return nil, noOpenSSH{}
	}
	args := []string{"-G", "-T", "-F", configFile}
	for _, opt := range given {
		args = append(args, "-o", opt.name+"="+opt.value)
	}
	ctx, cancel := context.WithTimeout(ctx, resolveTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, append(args, "--", name)...)
	var stderr bytes.Buffer
	cmd.Stderr, cmd.WaitDelay = &stderr, time.Second
	out, err := cmd.Output()
	switch {
	case ctx.Err() != nil:
		return nil, fmt.Errorf("ssh -G did not finish reading ssh_config: %w", ctx.Err())
	case err != nil && strings.Contains(stderr.String(), "No user exists for uid"):
		return nil, noOpenSSH{}
	case err != nil && !errors.Is(err, exec.ErrWaitDelay):
		return nil, fmt.Errorf(
			"OpenSSH rejects the SSH settings: %s",
			cmp.Or(strings.Join(strings.Fields(stderr.String()), " "), err.Error()),
		)
	}
	var settings options
	for line := range strings.Lines(string(out)) {
		if key, value, ok := strings.Cut(strings.TrimRight(line, "\r\n"), " "); ok {
			settings = append(settings, option{key, value})
		}
	}
	return settings, nil
}

// withoutOpenSSH stands in for ssh -G over the given options alone.
func withoutOpenSSH(name string, given options) options {
	var settings options
	routed := false
	for _, opt := range given {
		if opt.name == "proxyjump" || opt.name == "proxycommand" {
			if routed {
				continue
			}
			routed = true
		} else {
			opt.value = strings.ReplaceAll(opt.value, `"`, "")
		}
		settings = append(settings, opt)
	}
	if len(settings.all("identityfile")) == 0 {
		for _, file := range defaultIdentityFiles {
			settings = append(settings, option{"identityfile", file})
		}
	}
	return append(settings,
		option{"hostname", name},
		option{"user", localUser()},
		option{"userknownhostsfile", "~/.ssh/known_hosts"},
		option{"globalknownhostsfile", "/etc/ssh/ssh_known_hosts"})
}

var optionPattern = regexp.MustCompile(`^(?:-o\s*)?([A-Za-z][A-Za-z0-9]*)(?:\s*=\s*|\s+)([^=\s\x00][^\r\n\x00]*)$`)

// An option is one setting as for ssh -o. Its name is in lower case.
type option struct{ name, value string }

type options []option

func parseOptions(texts []string) (options, error) {
	var parsed options
	for _, text := range texts {
		match := optionPattern.FindStringSubmatch(strings.TrimSpace(text))
		if match == nil {
			return nil, fmt.Errorf("%q is not an SSH option: write one Name=value in each element, "+
				`such as "ConnectTimeout=10"`, text)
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
