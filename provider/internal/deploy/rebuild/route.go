package rebuild

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

// A route tells the ssh that nixos-rebuild runs how to reach each host.
// NIX_SSHOPTS applies to the build host too, so it only names an ssh_config,
// which sends the target to the forward and leaves other hosts as the user has them.
type route struct {
	// alias is the target's name in that ssh_config.
	alias          string
	buildsOnTarget bool
	settings       remote.Config
}

// plainName matches what ssh, and every release of Nix, take as a host without escaping.
var plainName = regexp.MustCompile(`^[a-z0-9_.-]+$`)

func newRoute(settings remote.Config, buildHost string) route {
	// The target has been dialled, so it parses; a build host that does not is another machine.
	target, _ := remote.ParseAddress(settings.Host)
	builder, err := remote.ParseAddress(strings.TrimPrefix(buildHost, "ssh-ng://"))
	r := route{
		alias:          strings.ToLower(target.Name),
		buildsOnTarget: err == nil && strings.EqualFold(builder.Name, target.Name),
		settings:       settings,
	}
	if !plainName.MatchString(r.alias) {
		r.alias = "cloudless-target"
	}
	return r
}

// target logs in as root, which the forward turns into sudo where the user is another.
// That covers the copy too, which nixos-rebuild's own --sudo does not.
func (r route) target() string { return "root@" + r.alias }

// writeConfig writes the ssh_config and returns its path.
func (r route) writeConfig(forward *remote.Forward, built bool) (string, error) {
	lines := []string{"Host " + r.alias}
	for _, option := range forward.Options() {
		name, value, _ := strings.Cut(option, "=")
		lines = append(lines, name+" "+quoteValue(value))
	}
	if !built && !r.buildsOnTarget {
		lines = append(append(lines, "Host * !"+r.alias), r.otherHosts()...)
	}

	file, err := os.CreateTemp("", "cloudless-rebuild-ssh-")
	if err != nil {
		return "", err
	}
	_, err = file.WriteString(strings.Join(lines, "\n") + "\n")
	if err := errors.Join(err, file.Close()); err != nil {
		return "", errors.Join(err, os.Remove(file.Name()))
	}
	return file.Name(), nil
}

// otherHosts returns the settings for a build host: the user's options and key, then their own ssh_config.
func (r route) otherHosts() []string {
	var lines []string
	for _, option := range r.settings.Options {
		lines = append(lines, strings.TrimPrefix(strings.TrimSpace(option), "-o"))
	}
	if r.settings.PrivateKeyFile != "" {
		lines = append(lines, "IdentityFile "+quoteValue(remote.UserFile(r.settings.PrivateKeyFile)))
	}
	switch r.settings.ConfigFile {
	case "":
		return append(lines, "Include "+quoteValue(remote.UserFile("~/.ssh/config")), "Include /etc/ssh/ssh_config")
	case "none", os.DevNull:
		return lines
	default:
		return append(lines, "Include "+quoteValue(remote.UserFile(r.settings.ConfigFile)))
	}
}

func quoteValue(value string) string {
	if !strings.ContainsAny(value, " \t'\"\\#") {
		return value
	}
	return fmt.Sprintf(`"%s"`, strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(value))
}
