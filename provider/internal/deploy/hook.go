package deploy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy/hostjob"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/subprocess"
)

// DefaultHookTimeout is how long a hook may run.
const DefaultHookTimeout = 5 * time.Minute

// A Hook is a shell command that runs once, before or after a host is disrupted.
type Hook struct {
	// Name stands for the hook in logs and errors, since its command may hold a credential.
	Name    string
	Command string
	// Local runs the command on the deployer. Otherwise it runs on the host, as root.
	Local   bool
	Timeout time.Duration
}

// A HookError is a hook that did not succeed.
type HookError struct {
	Name string
	Err  error
	// Output is the end of what the hook printed, without secrets.
	Output string
}

func (e *HookError) Error() string {
	return paragraphs(fmt.Sprintf("%s failed: %v.", e.Name, e.Err), quoteOutput("Its output ended with:", e.Output))
}

func (e *HookError) Unwrap() error { return e.Err }

// RunHook runs a hook with more NAME=value pairs in its environment. Its error is a *HookError, in which the
// secrets among files are blanked. When ctx ends, the hook is stopped before RunHook returns.
func (h *Host) RunHook(ctx context.Context, hook Hook, env []string, files []File) error {
	h.emit(Event{Kind: RunningHook, Subject: hook.Name})
	limit := cmp.Or(hook.Timeout, DefaultHookTimeout)
	// A file saved on Windows puts carriage returns into a heredoc.
	command := strings.ReplaceAll(hook.Command, "\r\n", "\n")

	if !hook.Local {
		// A hook that may have started is not sent again, so a connection that is lost must be replaced before it.
		ping := func() error { return hostjob.RunCommand(ctx, h.conn, "true", limit) }
		if err := h.retryIfLost(ctx, ping); err != nil {
			return &HookError{Name: hook.Name, Err: err}
		}
	}

	inTime, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	var (
		output []string
		err    error
	)
	if hook.Local {
		output, err = runLocalHook(inTime, command, env)
	} else {
		output, err = h.runRemoteHook(inTime, command, env, limit)
	}
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		err = ctx.Err()
	case inTime.Err() != nil:
		err = fmt.Errorf("it was stopped at its timeout of %s", limit)
	}
	return &HookError{Name: hook.Name, Err: err, Output: excerpt(output, files)}
}

func runLocalHook(ctx context.Context, command string, env []string) (output []string, _ error) {
	// Every user of the machine can read a process's arguments, but not its environment.
	err := subprocess.Command{
		Program: "/bin/sh",
		Args:    []string{"-c", `eval "$CLOUDLESS_COMMAND"`},
		Env:     append([]string{"CLOUDLESS_COMMAND=" + command}, env...),
		Log:     func(line string) { output = append(output[max(0, len(output)-excerptLines):], line) },
	}.Run(ctx)
	if exit, ok := errors.AsType[*subprocess.ExitError](err); ok {
		return output, exitStatus(exit.Code)
	}
	return output, err
}

func (h *Host) runRemoteHook(
	ctx context.Context, command string, env []string, limit time.Duration,
) (output []string, _ error) {
	err := hostjob.RunHook(ctx, h.conn, command, env, limit)
	if exit, ok := errors.AsType[*remote.ExitError](err); ok {
		return strings.Split(exit.Stderr, "\n"), exitStatus(exit.Code)
	}
	return nil, err
}

func exitStatus(code int) error {
	if code < 0 {
		return errors.New("it was killed")
	}
	return fmt.Errorf("it exited with status %d", code)
}

// MarkDrained notes on the host whether hooks have taken it out of service, for Status.Drained. The note is kept
// there because a deployer that is killed saves nothing, and the next one may be another machine.
func (h *Host) MarkDrained(ctx context.Context, drained bool) error {
	return h.retryIfLost(ctx, func() error { return hostjob.MarkDrained(ctx, h.conn, drained) })
}

// retryIfLost makes a call that is safe to repeat, once more over a new connection if the one in use is lost.
func (h *Host) retryIfLost(ctx context.Context, call func() error) error {
	if err := call(); !remote.Disconnected(err) {
		return err
	}
	if err := h.reconnect(ctx); err != nil {
		return err
	}
	return call()
}
