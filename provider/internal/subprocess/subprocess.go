// Package subprocess runs long programs, such as nix and nixos-rebuild, that
// report on standard error and start children of their own.
package subprocess

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

// grace is how long an interrupted program may take to clean up.
const grace = 5 * time.Second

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
	log := &lines{each: c.Log}
	cmd := exec.CommandContext(ctx, c.Program, c.Args...)
	cmd.Env = append(os.Environ(), c.Env...)
	cmd.Stdout, cmd.Stderr = c.Stdout, log
	if c.Stdout == nil {
		cmd.Stdout = log
	}
	// Without a terminal a prompt fails at once, where it would hang unseen behind Terraform.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGINT) }
	cmd.WaitDelay = grace

	err := cmd.Run()
	output := log.finish()
	name := filepath.Base(c.Program)
	var exit *exec.ExitError
	switch {
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		// A daemon that outlives the program, such as an SSH master, may hold the pipes.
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
