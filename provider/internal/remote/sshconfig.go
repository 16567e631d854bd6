package remote

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	systemConfig = "/etc/ssh/ssh_config"
	// localTimeout bounds KnownHostsCommand, and ssh -G, which runs the user's Match exec commands.
	localTimeout = 30 * time.Second
)

// noOpenSSH is the error where ssh is missing, or cannot run for want of a passwd entry.
type noOpenSSH struct{}

func (noOpenSSH) Error() string { return "OpenSSH is not installed" }

// settingsFor returns the settings for a name: the given ones, then those of
// ssh_config, then the defaults. skipped names a file that had to go unread.
func settingsFor(
	ctx context.Context, name, configFile string, given, defaults options,
) (settings options, skipped string, err error) {
	dir, err := os.MkdirTemp("", "cloudless-ssh-config-")
	if err != nil {
		return nil, "", err
	}
	defer os.RemoveAll(dir)
	files, err := configFiles(dir, configFile)
	if err != nil {
		return nil, "", err
	}
	settings, err = askWithDefaults(ctx, dir, files, name, given, defaults)
	if err != nil && strings.Contains(err.Error(), "Bad owner or permissions on /etc/") {
		// In a user namespace root's files belong to nobody, and ssh refuses those that the system's file includes.
		files = slices.DeleteFunc(files, isSystemConfig)
		settings, err = askWithDefaults(ctx, dir, files, name, given, defaults)
	}
	if err != nil && strings.Contains(err.Error(), "Bad configuration option: usekeychain") {
		// Only Apple's ssh knows this option, and another ssh may come first on a Mac's PATH.
		ignoring := slices.Concat(given, options{{"ignoreunknown", "UseKeychain"}})
		settings, err = askWithDefaults(ctx, dir, files, name, ignoring, defaults)
		settings = append(settings, option{"usekeychain", "yes"})
	}
	if !errors.As(err, new(noOpenSSH)) {
		return settings, "", err
	}
	if configFile != "" && len(files) > 0 {
		return nil, "", fmt.Errorf("cannot read %s: %w", configFile, err)
	}
	if own := slices.DeleteFunc(files, isSystemConfig); len(own) > 0 {
		skipped = own[0].original
	}
	return withoutOpenSSH(name, slices.Concat(given, defaults)), skipped, nil
}

// An includedFile is an ssh_config, and the file that ssh is to include for it.
type includedFile struct{ original, path string }

func isSystemConfig(file includedFile) bool { return file.original == systemConfig }

// IncludeConfig returns lines for an ssh_config that make ssh read what it would with -F chosen,
// or its usual files if chosen is empty. They may name copies, which are made in dir.
func IncludeConfig(dir, chosen string) (string, error) {
	files, err := configFiles(dir, chosen)
	return includeLines(files), err
}

func includeLines(files []includedFile) string {
	var text strings.Builder
	for _, file := range files {
		fmt.Fprintf(&text, "Include \"%s\"\n", file.path)
	}
	return text.String()
}

// relativeInclude matches an Include up to its first path, if that is relative.
var relativeInclude = regexp.MustCompile(`(?im)^([ \t]*include[ \t=]+"?)([^/~"=\s])`)

// withAbsoluteIncludes keeps the system's file including what lies beside it. For a copy, ssh would look in ~/.ssh.
func withAbsoluteIncludes(text []byte) []byte {
	return relativeInclude.ReplaceAll(text, []byte("${1}"+filepath.Dir(systemConfig)+"/${2}"))
}

// configFiles lists the files that ssh would read. ssh refuses to include a file that others may write to,
// and takes its name for a pattern, but does neither with the file of -F or the system's. Those are copied to dir.
func configFiles(dir, chosen string) ([]includedFile, error) {
	copied := filepath.Join(dir, "copy")
	if strings.EqualFold(chosen, "none") {
		return nil, nil
	}
	if chosen != "" {
		text, err := readFile(UserFile(chosen), maxKnownHostsSize)
		if err != nil {
			return nil, fmt.Errorf("cannot read the SSH configuration: %w", err)
		}
		if len(text) == 0 {
			return nil, nil
		}
		return []includedFile{{UserFile(chosen), copied}}, os.WriteFile(copied, text, 0o600)
	}

	var files []includedFile
	if own := UserFile("~/.ssh/config"); exists(own) {
		files = append(files, includedFile{own, own})
	}
	// Like ssh, go on without a system file that cannot be read.
	if text, err := readFile(systemConfig, maxKnownHostsSize); err == nil {
		text = withAbsoluteIncludes(text)
		return append(files, includedFile{systemConfig, copied}), os.WriteFile(copied, text, 0o600)
	}
	return files, nil
}

// askWithDefaults puts our defaults behind the user's files. Asking ssh about
// those files alone would not tell a User or Port that they name from ssh's own default.
func askWithDefaults(
	ctx context.Context, dir string, files []includedFile, name string, given, defaults options,
) (options, error) {
	ask := func(condition string) (settings options, readTwice bool, err error) {
		text := includeLines(files) + "Match " + condition + "\n"
		for _, opt := range defaults {
			text += opt.name + " " + opt.value + "\n"
		}
		wrapper := filepath.Join(dir, "config")
		if err := os.WriteFile(wrapper, []byte(text), 0o600); err != nil {
			return nil, false, err
		}
		return askOpenSSH(ctx, wrapper, name, given)
	}
	settings, readTwice, err := ask("all")
	if readTwice {
		// With CanonicalizeHostname or Match final, the defaults must wait for ssh's second reading.
		settings, _, err = ask("final all")
	}
	for _, file := range files {
		if err != nil && strings.Contains(err.Error(), file.path) {
			err = errors.New(strings.ReplaceAll(err.Error(), file.path, file.original))
		}
	}
	return settings, err
}

// verboseLine matches what only -v makes ssh print.
var verboseLine = regexp.MustCompile(`(?m)^(debug\d: |OpenSSH_).*$`)

// askOpenSSH runs ssh -G. readTwice says that ssh went through the files a second time, which only its log tells.
func askOpenSSH(ctx context.Context, file, name string, given options) (settings options, readTwice bool, err error) {
	args := []string{"-G", "-T", "-v", "-F", file}
	for _, opt := range given {
		args = append(args, "-o", opt.name+"="+opt.value)
	}
	out, stderr, err := runLocal(ctx, nil, "ssh", append(args, "--", name)...)
	switch {
	case errors.Is(err, exec.ErrNotFound), errors.Is(err, exec.ErrDot):
		return nil, false, noOpenSSH{}
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		return nil, false, fmt.Errorf("ssh -G did not finish reading ssh_config: %w", err)
	case err != nil && strings.Contains(stderr, "No user exists for uid"):
		return nil, false, noOpenSSH{}
	case err != nil:
		said := strings.Join(strings.Fields(verboseLine.ReplaceAllString(stderr, "")), " ")
		return nil, false, fmt.Errorf("OpenSSH rejects the SSH settings: %s", cmp.Or(said, err.Error()))
	}
	for line := range strings.Lines(string(out)) {
		if key, value, ok := strings.Cut(strings.TrimRight(line, "\r\n"), " "); ok {
			settings = append(settings, option{strings.ToLower(key), value})
		}
	}
	return settings, strings.Contains(stderr, "re-parsing configuration"), nil
}

// runLocal runs a short program on this machine. If that takes too long or ctx ends, the error is the context's.
func runLocal(ctx context.Context, stdin io.Reader, program string, args ...string) ([]byte, string, error) {
	ctx, cancel := context.WithTimeout(ctx, localTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, args...)
	stdout, err := newCapture()
	if err != nil {
		return nil, "", err
	}
	stderr, err := newCapture()
	if err != nil {
		stdout.finish()
		return nil, "", err
	}
	cmd.Stdin = stdin
	cmd.Stdout = stdout.input
	cmd.Stderr = stderr.input
	err = cmd.Run()
	return []byte(stdout.finish()), stderr.finish(), cmp.Or(ctx.Err(), err)
}

// A capture collects the text that a program prints. It cannot wait for the pipe's end, since a child that the program
// leaves running, such as an agent, may keep that open. Nor can it wait a fixed time, since a busy process may not
// have read the pipe by then. So it writes a NUL behind the text, and reads up to that.
type capture struct {
	input *os.File
	text  chan string
}

func newCapture() (capture, error) {
	output, input, err := os.Pipe()
	if err != nil {
		return capture{}, err
	}
	c := capture{input: input, text: make(chan string, 1)}
	go func() {
		defer output.Close()
		text, _ := bufio.NewReader(output).ReadString(0)
		c.text <- strings.TrimSuffix(text, "\x00")
	}()
	return c, nil
}

// finish returns the text of a program that has ended.
func (c capture) finish() string {
	// The write fails only if the program has printed a NUL of its own, which has ended the text already.
	_, _ = c.input.Write([]byte{0})
	c.input.Close()
	return <-c.text
}

// withoutOpenSSH stands in for ssh -G over the given options alone.
func withoutOpenSSH(name string, given options) options {
	var settings options
	// Of ProxyJump and ProxyCommand, only the one that comes first counts.
	routed := false
	for _, opt := range given {
		if opt.name == "proxyjump" || opt.name == "proxycommand" {
			if routed {
				continue
			}
			routed = true
		} else if opt.name != "knownhostscommand" {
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
	parsed = slices.Concat(options{{"canonicalizehostname", "no"}}, parsed)
	if _, _, err := askOpenSSH(ctx, os.DevNull, "host", parsed); err != nil && !errors.As(err, new(noOpenSSH)) {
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
	for _, opt := range o {
		if opt.name == name {
			values = append(values, opt.value)
		}
	}
	return values
}

// seconds reads a duration that ssh -G prints in seconds; zero and "none" give the fallback.
func (o options) seconds(name string, fallback time.Duration) time.Duration {
	if n, err := strconv.ParseInt(o.first(name), 10, 32); err == nil && n > 0 {
		return time.Duration(n) * time.Second
	}
	return fallback
}

func (o options) enabled(name string) bool {
	return slices.Contains([]string{"yes", "true"}, strings.ToLower(o.first(name)))
}
