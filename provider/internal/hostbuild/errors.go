package hostbuild

import (
	"fmt"
	"regexp"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
)

// A Cause is why a build failed, as far as its log tells.
type Cause int

// The causes. CauseBuilder is any failure that is none of the others.
const (
	CauseBuilder Cause = iota
	CauseStopped
	CauseDiskFull
	CauseMemory
	CausePlatform
	CauseDownload
)

// killedStatus is what a shell reports of a program that got SIGKILL, as it does when memory runs out.
const killedStatus = "137"

// signs has what Nix and common builders print for each cause. The first that matches counts: a full disk fails
// downloads too.
var signs = []struct {
	cause   Cause
	pattern *regexp.Regexp
}{
	{CauseStopped, regexp.MustCompile(`(?m)^error: interrupted by the user`)},
	{CauseDiskFull, regexp.MustCompile(`No space left on device|lack of free disk space|disk is full|quota exceeded`)},
	{CauseMemory, regexp.MustCompile(
		`(?i)out of memory|cannot allocate memory|bad_alloc|signal:? 9\b|exit code 137|killed signal`)},
	{CausePlatform, regexp.MustCompile(`is required to build|Required system:`)},
	{CauseDownload, regexp.MustCompile(
		`(?i)unable to download|cannot download|resolve host|no substituter that can build`)},
}

// A FailedError means that a build on the host has ended without its output.
type FailedError struct {
	Output nixstore.Path
	Cause  Cause
	// Log is the part of Nix's output that tells why. It is safe to print.
	Log string
	// LogFile has more of it, on the host, for a day. It is empty if the job has removed it.
	LogFile string
}

func (e *FailedError) Error() string { return "the host could not build " + string(e.Output) }

// causeOf takes Nix's exit status, which is empty if the job was stopped or killed.
func causeOf(status, log string) Cause {
	switch status {
	case "":
		return CauseStopped
	case killedStatus:
		return CauseMemory
	}
	for _, sign := range signs {
		if sign.pattern.MatchString(log) {
			return sign.cause
		}
	}
	return CauseBuilder
}

// An UnfinishedError means that we stopped following a build, which goes on without us.
type UnfinishedError struct {
	Output nixstore.Path
	Err    error
}

func (e *UnfinishedError) Error() string {
	return fmt.Sprintf("stopped waiting for the host to build %s: %v", e.Output, e.Err)
}

func (e *UnfinishedError) Unwrap() error { return e.Err }
