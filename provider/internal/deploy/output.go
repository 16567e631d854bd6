package deploy

import (
	"slices"
	"strings"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy/hostjob"
)

const (
	// maxLiveSecretBytes bounds the secrets of a job whose output is passed on while it runs. Blanking reads all of
	// them each time, and the host waits for its confirmation meanwhile.
	maxLiveSecretBytes = 4 << 20
	liveOutputWithheld = "(the output is not shown: the secrets are too large to be blanked as it comes)"
)

// A liveOutput passes on what a running job or program prints, without secrets.
type liveOutput struct {
	files []File
	show  func(line string)
	// passed counts the lines that have been dealt with.
	passed int
}

// pass takes all the lines that a job has printed so far, since each new session sends them all again.
func (o *liveOutput) pass(lines []string) {
	if len(lines) > o.passed {
		o.add(lines[o.passed:])
	}
}

// add takes lines that are new. Each call reads all the secrets.
func (o *liveOutput) add(lines []string) {
	first := o.passed == 0
	o.passed += len(lines)
	if secretBytes(o.files) > maxLiveSecretBytes {
		if first {
			o.show(liveOutputWithheld)
		}
		return
	}
	for line := range strings.SplitSeq(Redact(strings.Join(lines, "\n"), o.files), "\n") {
		o.show(line)
	}
}

func secretBytes(files []File) (total int64) {
	for _, file := range files {
		if file.Secret {
			total += file.Content.size
		}
	}
	return total
}

// A UnitJournal is the end of a failed unit's journal, without secrets.
type UnitJournal struct{ Unit, Text string }

// failureOutput returns the end of what a failed job printed, and of the journals of its failed units.
func failureOutput(report *hostjob.Report, files []File) (output string, journals []UnitJournal) {
	for _, unit := range report.FailedUnits {
		if lines := report.Journals[unit]; len(lines) > 0 {
			journals = append(journals, UnitJournal{Unit: unit, Text: excerpt(lines, files)})
		}
	}
	lines := report.Output
	if len(journals) > 0 {
		lines = withoutUnitStatus(lines)
	}
	return excerpt(lines, files), journals
}

// withoutUnitStatus drops what switch-to-configuration prints after it has named the failed units. That is their
// `systemctl status`, which repeats their journals and would crowd the rest of the output out of an error.
func withoutUnitStatus(lines []string) []string {
	for i, line := range slices.Backward(lines) {
		if strings.HasPrefix(line, "warning: the following units failed: ") {
			return lines[:i+1]
		}
	}
	return lines
}
