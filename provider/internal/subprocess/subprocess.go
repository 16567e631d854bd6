// Package subprocess runs long programs, such as nix and nixos-rebuild, that
// report on standard error and start children of their own.
//
// Each program gets a session of its own, so that it has no terminal to prompt
// on and can be stopped together with its children. Its log is passed on line
// by line, and the last lines are kept for the error.
package subprocess

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"
)

// cleanupTimeout is how long an interrupted program may take to clean up.
const cleanupTimeout = 5 * time.Second

// A Command is a program to run.
type Command struct {
	Program string
	Args    []string
	// Env holds NAME=value pairs added to this process's environment.
	Env []string
	// Stdout receives standard output. If nil, that is treated like standard error.
	Stdout io.Writer
	// Log, if set, is called with each line of standard error.
	Log func(line string)
}

// An ExitError reports a program that ran and failed.
type ExitError struct {
	Program string
	Code    int
	// Output is the end of what the program logged.
	Output string
}

func (e *ExitError) Error() string {
	if e.Code < 0 {
		return fmt.Sprintf("%s was killed, possibly for lack of memory:\n\n%s", e.Program, e.Output)
	}
	return fmt.Sprintf("%s exited with status %d:\n\n%s", e.Program, e.Code, e.Output)
}

// Run runs the command to its end. When ctx ends first, the program and its
// children are interrupted, then killed, and the error wraps the context's.
func (c Command) Run(ctx context.Context) error {
	log := &lineWriter{onLine: c.Log}
	cmd := exec.CommandContext(ctx, c.Program, c.Args...)
	cmd.Env = append(os.Environ(), c.Env...)
	cmd.Stdout = c.Stdout
	cmd.Stderr = log
	if c.Stdout == nil {
		cmd.Stdout = log
	}
	// Without a terminal a prompt fails at once, where it would hang unseen behind Terraform.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGINT) }
	cmd.WaitDelay = cleanupTimeout

	err := cmd.Run()
	output := log.finish()
	name := filepath.Base(c.Program)
	var exit *exec.ExitError
	switch {
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		// ErrWaitDelay means that the program succeeded, but left a daemon such as an SSH master holding its pipes.
		return nil
	case ctx.Err() != nil:
		if cmd.Process != nil {
			_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // The group is usually gone by now.
		}
		return fmt.Errorf("%s was stopped: %w\n\n%s", name, context.Cause(ctx), output)
	case errors.As(err, &exit):
		return &ExitError{Program: name, Code: exit.ExitCode(), Output: output}
	default:
		return err
	}
}

const (
	maxKeptLines  = 120
	maxLineLength = 4096
)

var terminalEscape = regexp.MustCompile(`\x1b\[[0-9;?]*[A-Za-z]`)

// A lineWriter splits a program's output into lines and keeps the last ones, in bounded memory.
type lineWriter struct {
	onLine  func(string)
	partial []byte
	kept    []string
}

func (l *lineWriter) Write(p []byte) (int, error) {
	for _, b := range p {
		if b == '\n' {
			l.endLine()
		} else if len(l.partial) < maxLineLength {
			l.partial = append(l.partial, b)
		}
	}
	return len(p), nil
}

func (l *lineWriter) endLine() {
	line := strings.ToValidUTF8(string(l.partial), "?")
	line = strings.TrimRight(terminalEscape.ReplaceAllString(line, ""), " \r")
	l.partial = l.partial[:0]
	if l.onLine != nil && line != "" {
		l.onLine(line)
	}
	l.kept = append(l.kept, line)
	l.kept = l.kept[max(0, len(l.kept)-maxKeptLines):]
}

// finish returns the kept lines, with a last one that had no line break.
func (l *lineWriter) finish() string {
	l.endLine()
	return strings.Trim(strings.Join(l.kept, "\n"), "\n")
}
