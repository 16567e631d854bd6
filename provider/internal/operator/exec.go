package operator

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/termtext"
)

const execHelp = `Runs a command as root on all the hosts at once, with each line's host in front.
It does not ask first.

Several words after -- reach the program as they are. A single word is a script for /bin/sh, so it may
have pipes and variables. The command has no input and no terminal, and Ctrl-C ends it on the hosts.

The exit status is 1 if the command failed on a host, or a host could not be reached.`

const execExamples = `  cloudless exec --all -- uptime
  cloudless exec web db -- systemctl restart nginx
  cloudless exec --group app -- 'df -h / | tail -n 1'`

// maxLineBytes is where a line without an end is broken, so that a host cannot fill the memory.
const maxLineBytes = 64 << 10

func execCommand() *cobra.Command {
	return takesHosts(&cobra.Command{
		Use:     "exec HOSTS -- COMMAND...",
		Short:   "Run a command on several hosts at once",
		Long:    execHelp,
		Example: execExamples,
		RunE: func(cmd *cobra.Command, args []string) error {
			names, words := splitAtDash(cmd, args)
			if len(words) == 0 || strings.TrimSpace(words[0]) == "" {
				return usageError("give the command after --, as in: cloudless exec web -- uptime")
			}
			if len(words) == 1 {
				// A script that was saved on Windows has carriage returns.
				words = []string{"/bin/sh", "-c", strings.ReplaceAll(words[0], "\r\n", "\n")}
			}
			hosts, err := selectHosts(cmd, names)
			if err != nil {
				return err
			}
			return execEverywhere(cmd, hosts, words)
		},
	})
}

func execEverywhere(cmd *cobra.Command, hosts []*host, words []string) error {
	width := 0
	for _, h := range hosts {
		width = max(width, utf8.RuneCountInString(h.Label))
	}
	terminal := &sharedOutput{stdout: cmd.OutOrStdout(), stderr: cmd.ErrOrStderr()}
	failures := atOnce(hosts, func(_ int, h *host) error {
		return h.runProgram(cmd.Context(), words, terminal, fmt.Sprintf("%-*s | ", width, h.Label))
	})
	if cmd.Context().Err() != nil {
		return exitError{code: exitInterrupted}
	}
	if failed := reportFailures(cmd.ErrOrStderr(), hosts, failures); failed > 0 {
		return fmt.Errorf("the command failed on %d of %d hosts", failed, len(hosts))
	}
	return nil
}

// runProgram runs a program on the host as root, and prints its output line by line behind a prefix.
func (h *host) runProgram(ctx context.Context, words []string, output *sharedOutput, prefix string) error {
	stdout := &linePrinter{lock: &output.lock, to: output.stdout, prefix: prefix}
	stderr := &linePrinter{lock: &output.lock, to: output.stderr, prefix: prefix}
	err := h.visit(ctx, func(opened *deploy.Host) error { return opened.Run(ctx, words, stdout, stderr) })
	if exit, exited := errors.AsType[*remote.ExitError](err); exited {
		// That error would repeat what the program has printed.
		err = fmt.Errorf("exit status %d", exit.Code)
	}
	return errors.Join(err, stdout.flush(), stderr.flush())
}

// A sharedOutput takes whole lines from many hosts.
type sharedOutput struct {
	lock           sync.Mutex
	stdout, stderr io.Writer
}

// A linePrinter prints what is written to it as whole, printable lines.
type linePrinter struct {
	lock    *sync.Mutex
	to      io.Writer
	prefix  string
	partial []byte
}

func (p *linePrinter) Write(data []byte) (int, error) {
	p.lock.Lock()
	defer p.lock.Unlock()
	for piece := range bytes.Lines(data) {
		p.partial = append(p.partial, piece...)
		if bytes.HasSuffix(piece, []byte("\n")) || len(p.partial) >= maxLineBytes {
			if err := p.print(); err != nil {
				return 0, err
			}
		}
	}
	return len(data), nil
}

// flush prints a last line that has no end.
func (p *linePrinter) flush() error {
	p.lock.Lock()
	defer p.lock.Unlock()
	if len(p.partial) == 0 {
		return nil
	}
	return p.print()
}

func (p *linePrinter) print() error {
	line := strings.TrimRight(string(p.partial), "\r\n")
	p.partial = p.partial[:0]
	_, err := fmt.Fprintln(p.to, p.prefix+termtext.Printable(line))
	return err
}
