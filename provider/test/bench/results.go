// Package bench times deploys beside Nix's own ways of copying. Run it with `make bench`.
//
// The test files build a corpus of store paths, start a fresh host for each run, and record every case
// in one JSON file, whose types are here. The command in report/ turns such files into tables and a chart.
package bench

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
)

// The cases, by the names that `make bench CASE=` takes.
const (
	FirstSlow             = "first-slow"
	FirstNoKernel         = "first-no-kernel"
	FirstLibraries        = "first-libraries"
	FirstLoopback         = "first-loopback"
	InstallSlow           = "install-slow"
	InstallLoopback       = "install-loopback"
	MassRebuild           = "mass-rebuild"
	MassRebuildNoKernel   = "mass-rebuild-no-kernel"
	PointReleases         = "point-releases"
	PointReleasesNoKernel = "point-releases-no-kernel"
	FiveFirst             = "five-first"
	FiveRebuild           = "five-rebuild"
	FiveEmptyRunner       = "five-empty-runner"
	SmallChange           = "small-change"
	LargePath             = "large-path"
	ManyPaths             = "many-paths"
	Fleet                 = "fleet"
	PlanRepeated          = "plan-repeated"
	PlanEmptyStore        = "plan-empty-store"

	// These two run only on a closure that the user names.
	OwnFirst  = "own-first"
	OwnUpdate = "own-update"
)

// The ways of copying that the comparing cases run.
const (
	// Apply deploys from a store that holds the host's old system too, if there is one.
	Apply = "terraform apply"
	// EmptyRunner deploys from a store that never held it.
	EmptyRunner       = "terraform apply, empty runner"
	CopyClosure       = "nix-copy-closure"
	NixCopy           = "nix copy"
	NixCopyCompressed = "nix copy, compressed"
)

// IsPeer reports whether a way of copying is one of Nix's own.
func IsPeer(method string) bool {
	return method == CopyClosure || method == NixCopy || method == NixCopyCompressed
}

// These time only the copy of the system within an apply.
const (
	InstallCopy = "an install's copy"
	DeployCopy  = "a first deploy's copy"
)

// The runs of the other cases.
const (
	Small     = "small closure"
	Large     = "large closure"
	Whole     = "first deploy"
	Delta     = "update"
	OneHost   = "one host"
	FiveHosts = "five hosts"
)

// The runs of the cases that only plan.
const (
	FirstPlan    = "terraform plan, first"
	RepeatedPlan = "terraform plan, repeated"
	NixEval      = "nix eval, repeated"
	NixBuild     = "nix build, repeated"
	NixOSModule  = "modules/nixos"
	HostModule   = "modules/host"
	EagerBuild   = "the data source with build = true"
)

// Results holds the latest measurement of each case.
type Results map[string]Case

// A Case is a few runs that were measured together.
type Case struct {
	// Machine and Input say in words where and on what.
	Machine, Input string
	Runs           Runs
	// Partial is set if the case left out the peers or a part of the corpus.
	Partial bool `json:",omitempty"`
	// Against holds the same runs with the provider of other git revisions.
	Against map[string]Runs `json:",omitempty"`
}

// Runs holds measurements by the names above.
type Runs map[string]Run

// A Run is one measurement. What a case does not measure is zero.
type Run struct {
	Seconds float64
	// CPUSeconds is the CPU time of the deployer's command and its children.
	CPUSeconds float64
	// Sent and Received count the bytes to and from the host at the relay; of several hosts, the most for one.
	Sent, Received int64
	// WireSeconds is how long the link needs for the bytes sent.
	WireSeconds float64
	RoundTrips  float64
	// ProviderMemory adds the peaks of the provider and its keeper of logins.
	// HostMemory is the peak of all a host's processes together.
	ProviderMemory, HostMemory int64
	// BuiltPaths counts the store paths that the deployer built or fetched.
	BuiltPaths int
}

// Load reads results. A missing file holds none.
func Load(file string) (Results, error) {
	results := Results{}
	text, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return results, nil
	} else if err != nil {
		return nil, err
	}
	return results, json.Unmarshal(text, &results)
}

// Record replaces one case in a file of results.
func Record(file, name string, c Case) error {
	results, err := Load(file)
	if err != nil {
		return err
	}
	results[name] = c
	text, err := json.MarshalIndent(results, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(file, text, 0o644)
}
