package deploy

import (
	"context"
	"io"
	"slices"
	"strings"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy/hostjob"
)

type (
	// A Record is what a host keeps of one deployment.
	Record = hostjob.Record
	// A Generation is one entry of a host's system profile.
	Generation = hostjob.Generation
)

// History returns the records of the host's latest deployments, oldest first.
// Their output may quote secrets until BlankSecrets has seen it.
func (h *Host) History(ctx context.Context) ([]Record, error) { return hostjob.History(ctx, h.conn) }

// BlankSecrets returns a record whose output does not quote the secrets that the host has now, nor the local files
// in sources. It cannot recognise a secret that is in neither place any more.
func (h *Host) BlankSecrets(ctx context.Context, record Record, sources []string) (Record, error) {
	if len(record.Output)+len(record.RollbackOutput) == 0 {
		return record, nil
	}
	paths := slices.DeleteFunc(slices.Clone(record.Files), func(path string) bool { return path == ValuesPath })
	secrets, err := h.secretsToBlank(ctx, paths)
	if err != nil {
		return Record{}, err
	}
	for _, source := range sources {
		// The sources are often on another machine, such as that of CI.
		if content, err := ReadContent(source); err == nil {
			secrets = append(secrets, File{Content: content, Secret: true})
		}
	}
	for _, output := range []*[]string{&record.Output, &record.RollbackOutput} {
		if len(*output) > 0 {
			*output = strings.Split(Redact(strings.Join(*output, "\n"), secrets), "\n")
		}
	}
	return record, nil
}

// DescribeEnding says in a few words how a record's deployment ended, and why if it failed.
func DescribeEnding(record Record) string {
	endings := map[hostjob.Result]string{
		"":                 "under way",
		hostjob.Kept:       "succeeded",
		hostjob.Booting:    "booting on trial",
		hostjob.RolledBack: "rolled back",
		hostjob.Left:       "failed, and not rolled back",
	}
	ending, worded := endings[record.Result]
	if !worded {
		ending = string(record.Result)
	}
	if record.Result == hostjob.RolledBack && !record.Restored {
		ending = "rolled back in part"
	}
	if record.Cause == "" {
		return ending
	}
	failure := Failure{Cause: record.Cause, ExitCode: record.ExitCode, FailedUnits: record.FailedUnits}
	return ending + ": " + failure.Error()
}

// Generations returns at most count of the newest generations of the host's system profile, newest first.
func (h *Host) Generations(ctx context.Context, count int) ([]Generation, error) {
	return hostjob.Generations(ctx, h.conn, count)
}

// Run runs a program on the host as root with those very words, and passes its output on as it comes. The program
// has no input, and is ended when ctx ends. A status other than zero gives a *remote.ExitError.
func (h *Host) Run(ctx context.Context, words []string, stdout, stderr io.Writer) error {
	return hostjob.RunAttended(ctx, h.conn, words, stdout, stderr)
}

// UnexpectedFailures returns the units that have failed on a host, but for those in IgnoreFailedUnits.
func (r Request) UnexpectedFailures(status *Status) []string {
	return slices.DeleteFunc(slices.Clone(status.FailedUnits), r.ignores)
}
