package hostjob

import (
	"context"
	"io"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

var attendedScript = assemble("attended.sh")

// RunAttended runs a program as root with those very words, and passes its output on as it comes. The host ends the
// program when ctx ends or the connection is closed. A status other than zero gives a *remote.ExitError.
func RunAttended(ctx context.Context, conn *remote.Conn, words []string, stdout, stderr io.Writer) error {
	process, err := conn.Start(ctx, remote.Command{Script: attendedScript(), Args: words, Root: true, Stderr: stderr})
	if err != nil {
		return err
	}
	defer process.Close()
	if _, err := io.Copy(stdout, process.Stdout); err != nil {
		return err
	}
	return process.Wait()
}
