package hostjob

import (
	"context"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

// hookStopTimeout is how long a host may take to say that it has killed a hook.
const hookStopTimeout = 10 * time.Second

// RunHook runs a user's shell command as root, with more NAME=value pairs in its environment. Its output is in the
// *remote.ExitError if it fails. When ctx ends, RunHook has the host kill the command, and waits until it has.
// A host that has lost the deployer kills it soon after the limit.
func RunHook(ctx context.Context, conn *remote.Conn, command string, env []string, limit time.Duration) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	session, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	// Nothing is written to this pipe. It keeps the script's input open until the hook is to be killed.
	rest, endInput := io.Pipe()
	defer endInput.Close()
	stop := context.AfterFunc(ctx, func() {
		endInput.Close()
		time.AfterFunc(hookStopTimeout, abandon)
	})
	defer stop()

	args := append([]string{seconds(limit + hookStopTimeout), strconv.Itoa(len(command))}, env...)
	input := io.MultiReader(strings.NewReader(command), rest)
	_, err := conn.Run(session, remote.Command{Script: hookScript(), Args: args, Root: true}, input)
	return err
}

// MarkDrained sets or removes the mark that Status.Drained reports. It outlasts a restart.
func MarkDrained(ctx context.Context, conn *remote.Conn, drained bool) error {
	_, err := conn.Run(ctx, remote.Command{Script: markScript(), Args: []string{flag(drained)}, Root: true}, nil)
	return err
}
