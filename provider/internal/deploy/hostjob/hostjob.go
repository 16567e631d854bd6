// Package hostjob holds the scripts that run on a host, and the typed protocol with them.
//
// A host needs nothing installed: each command brings its script along. Inspect reads the host's Status. A Session
// does the same and then takes one Job, which it hands to the supervisor, a script that is detached from the
// connection. The supervisor places the job's files, activates its system and waits for a Decision. It changes the
// profile and the boot loader only after Confirm, and restores everything in any other case. Follow reaches a job
// over another connection. Each of them answers with a Report, and History returns the reports of past jobs.
//
// protocol.go defines each word that passes between the two sides, and scripts/supervisor.sh is the place to read
// what a job does.
package hostjob

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

// Inspect reads a host with one command, and changes nothing.
func Inspect(ctx context.Context, conn *remote.Conn, query Query) (*Status, error) {
	output, err := conn.Run(ctx, remote.Command{Script: inspectScript(), Args: query.arguments(), Root: true}, nil)
	if err != nil {
		return nil, err
	}
	found, err := newMessageReader(bytes.NewReader(output)).next(nil)
	if err != nil {
		return nil, err
	}
	return found.status(), nil
}

// History returns the records of the host's latest jobs, oldest first. It leaves out jobs that were stale, and those
// of a later version of the protocol.
func History(ctx context.Context, conn *remote.Conn) ([]Record, error) {
	output, err := conn.Run(ctx, remote.Command{Script: historyScript(), Root: true}, nil)
	if err != nil {
		return nil, err
	}
	var records []Record
	for messages := newMessageReader(bytes.NewReader(output)); ; {
		found, err := messages.next(nil)
		if errors.Is(err, io.ErrUnexpectedEOF) {
			return records, nil
		} else if err != nil {
			return nil, err
		}
		if found.number(keyProtocol) == Version {
			records = append(records, found.record())
		}
	}
}

// Reboot restarts the host once no job holds it. The host acts on only one request for each id, so a request
// that the link may have lost can be repeated. The command often dies of the shutdown that it began.
func Reboot(ctx context.Context, conn *remote.Conn, id ID) error {
	_, err := conn.Run(ctx, remote.Command{Script: rebootScript(), Args: []string{string(id)}, Root: true}, nil)
	return err
}

// RunCommand runs a user's shell command as root, and kills it and all that it started when it ends or the limit
// has passed. Its output, of both kinds, is in the *remote.ExitError if it fails.
func RunCommand(ctx context.Context, conn *remote.Conn, command string, limit time.Duration) error {
	// A file saved on Windows puts carriage returns into a heredoc.
	args := []string{seconds(limit), strings.ReplaceAll(command, "\r\n", "\n")}
	_, err := conn.Run(ctx, remote.Command{Script: commandScript(), Args: args, Root: true}, nil)
	return err
}
