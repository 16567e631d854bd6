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

// A liveOutput turns what a running job prints into events, without secrets.
type liveOutput struct {
	files []File
	emit  func(Event)
	// passed counts the lines that have been dealt with. Each new session sends all lines again.
	passed int
}

// pass takes all the lines that the job has printed so far.
func (o *liveOutput) pass(lines []string) {
	if len(lines) <= o.passed {
		return
	}
	first := o.passed == 0
	text := strings.Join(lines[o.passed:], "\n")
	o.passed = len(lines)
	if secretBytes(o.files) > maxLiveSecretBytes {
		if first {
			o.emit(Event{Kind: Output, Subject: liveOutputWithheld})
		}
		return
	}
	for line := range strings.SplitSeq(Redact(text, o.files), "\n") {
		o.emit(Event{Kind: Output, Subject: line})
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
