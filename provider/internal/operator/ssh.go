package operator

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/termtext"
)

const sshHelp = `Runs OpenSSH with the deployment's user, key and route, and accepts only the host key in state.
It takes OpenSSH 8.5 or later. What follows -- goes to ssh behind the host's name: options, then a
command for the host's shell. The exit status is that of ssh.`

const sshExamples = `  cloudless ssh web
  cloudless ssh web -- systemctl status nginx
  cloudless ssh db -- -N -L 5432:localhost:5432`

const sshConfigHelp = `Prints an ssh_config under which scp, rsync, nix copy and editors reach the hosts as
"cloudless ssh" does. Each host has the name that "cloudless status" shows. Without a name it prints
every host.

The text holds the host keys and addresses, so print it again after an apply that changes one. To use
it everywhere, put an Include line for the file at the top of ~/.ssh/config.`

const sshConfigExamples = `  cloudless ssh-config >hosts.ssh
  scp -F hosts.ssh web:/etc/os-release .
  cloudless ssh-config --prefix prod- >~/.ssh/prod.conf`

// sshFailed is OpenSSH's exit status for a failure of its own.
const sshFailed = 255

func sshCommand() *cobra.Command {
	return takesHost(&cobra.Command{
		Use:     "ssh HOST [-- ARGUMENT...]",
		Short:   "Log in to a host with OpenSSH",
		Long:    sshHelp,
		Example: sshExamples,
		RunE: func(cmd *cobra.Command, args []string) error {
			names, arguments := splitAtDash(cmd, args)
			if len(names) > 1 {
				return usageError("name one host, and give a command after --, as in: cloudless ssh web -- uptime")
			}
			h, err := selectHost(cmd, names)
			if err != nil {
				return err
			}
			alias := sshAliases([]*host{h}, "")[0]
			config, err := h.sshConfig(cmd.Context(), alias)
			if err != nil {
				return h.explain(cmd.Context(), err)
			}
			return runOpenSSH(cmd, config, append([]string{alias}, arguments...))
		},
	})
}

func runOpenSSH(cmd *cobra.Command, config string, arguments []string) error {
	// ssh reads the file again for each jump host, so it cannot be a pipe.
	dir, err := os.MkdirTemp("", "cloudless-ssh-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	file := filepath.Join(dir, "config")
	if err := os.WriteFile(file, []byte(config), 0o600); err != nil {
		return err
	}

	ssh := exec.CommandContext(cmd.Context(), "ssh", append([]string{"-F", file}, arguments...)...)
	ssh.Stdin = cmd.InOrStdin()
	ssh.Stdout = cmd.OutOrStdout()
	ssh.Stderr = cmd.ErrOrStderr()
	// If ssh were killed, it could not restore the terminal.
	ssh.Cancel = func() error { return ssh.Process.Signal(syscall.SIGTERM) }
	err = ssh.Run()
	exit, exited := errors.AsType[*exec.ExitError](err)
	switch {
	case cmd.Context().Err() != nil:
		return exitError{code: exitInterrupted}
	case exited && exit.Exited():
		return exitError{code: exit.ExitCode()}
	case exited:
		return exitError{code: sshFailed, cause: fmt.Errorf("ssh: %w", err)}
	case errors.Is(err, exec.ErrNotFound):
		return errors.New("cannot find ssh. Install OpenSSH, or run a command with `cloudless exec`")
	}
	return err
}

func sshConfigCommand() *cobra.Command {
	var prefix string
	cmd := takesHosts(&cobra.Command{
		Use:     "ssh-config [HOSTS]",
		Short:   "Print an ssh_config for other tools",
		Long:    sshConfigHelp,
		Example: sshConfigExamples,
		RunE: func(cmd *cobra.Command, names []string) error {
			if notInAlias.MatchString(prefix) || strings.HasPrefix(prefix, "-") {
				return usageError("--prefix takes letters, digits, dots and dashes, such as prod-")
			}
			hosts, err := selectHostsOrAll(cmd, names)
			if err != nil {
				return err
			}
			return printSSHConfig(cmd, hosts, prefix)
		},
	})
	cmd.Flags().StringVar(&prefix, "prefix", "", "put this `TEXT` before each host's name")
	return cmd
}

func printSSHConfig(cmd *cobra.Command, hosts []*host, prefix string) error {
	aliases := sshAliases(hosts, prefix)
	blocks := make([]string, len(hosts))
	failures := atOnce(hosts, func(i int, h *host) (err error) {
		blocks[i], err = h.sshConfig(cmd.Context(), aliases[i])
		return err
	})
	if cmd.Context().Err() != nil {
		return exitError{code: exitInterrupted}
	}
	text := "# Written by `cloudless ssh-config`.\n"
	for i, h := range hosts {
		if failures[i] == nil {
			text += fmt.Sprintf("\n# %s\n%s", termtext.Printable(h.Address), blocks[i])
		}
	}
	if _, err := fmt.Fprint(cmd.OutOrStdout(), text); err != nil {
		return err
	}
	if failed := reportFailures(cmd.ErrOrStderr(), hosts, failures); failed > 0 {
		return fmt.Errorf("%d of %d hosts are left out", failed, len(hosts))
	}
	return nil
}

func (h *host) sshConfig(ctx context.Context, alias string) (string, error) {
	routes, err := h.routes()
	if err != nil {
		return "", err
	}
	return remote.Export(ctx, routes.Main, alias)
}

// notInAlias matches what ssh takes for a pattern, or scp for the end of a host's name, or a shell for syntax.
var notInAlias = regexp.MustCompile(`[^\pL\pN_.-]+`)

// sshAliases returns a different name for each host. That is its label, unless the label is a whole address.
func sshAliases(hosts []*host, prefix string) []string {
	aliases := make([]string, len(hosts))
	taken := map[string]bool{}
	for _, h := range hosts {
		taken[h.Label] = true
	}
	for i, h := range hosts {
		alias := h.Label
		if notInAlias.MatchString(alias) {
			base := strings.Trim(notInAlias.ReplaceAllString(alias, "-"), "-")
			alias = base
			for number := 2; taken[alias]; number++ {
				alias = fmt.Sprintf("%s-%d", base, number)
			}
			taken[alias] = true
		}
		aliases[i] = prefix + alias
	}
	return aliases
}
