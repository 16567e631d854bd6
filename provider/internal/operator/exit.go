package operator

import (
	"context"
	"errors"
	"fmt"
)

// The exit statuses, which scripts rely on. rootHelp explains them.
const (
	exitFailed      = 1
	exitUsage       = 2
	exitAttention   = 3
	exitInterrupted = 130
)

// An exitError ends the command with a status of its own. Without a cause it does so silently.
// Any other error that a command returns is printed, and gives exitFailed.
type exitError struct {
	code  int
	cause error
}

func (e exitError) Error() string {
	switch {
	case e.cause != nil:
		return e.cause.Error()
	case e.code == exitInterrupted:
		return "interrupted"
	}
	return fmt.Sprintf("exit status %d", e.code)
}

func (e exitError) Unwrap() error { return e.cause }

// usageError reports a command line that cannot be carried out as it was typed.
func usageError(format string, args ...any) error {
	return exitError{code: exitUsage, cause: fmt.Errorf(format, args...)}
}

// exitOf says how a command that returned err ends.
func exitOf(ctx context.Context, err error) exitError {
	if exit, ok := errors.AsType[exitError](err); ok {
		return exit
	}
	if ctx.Err() != nil {
		return exitError{code: exitInterrupted, cause: err}
	}
	return exitError{code: exitFailed, cause: err}
}
