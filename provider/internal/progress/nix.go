package progress

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/termtext"
)

// The lines by which `nix build` says what it is going to do, and what it has begun.
var (
	nixWillBuild = regexp.MustCompile(`^(?:this derivation|these (\d+) derivations) will be built`)
	nixWillFetch = regexp.MustCompile(`^(?:this path|these (\d+) paths) will be fetched`)
	nixBuilding  = regexp.MustCompile(`^building '/nix/store/[0-9a-z]{32}-([^']+)\.drv'`)
	nixFetching  = regexp.MustCompile(`^copying path '/nix/store/[0-9a-z]{32}-([^']+)' from`)
	// With --print-build-logs, each line of a builder has its derivation's name in front.
	nixBuilderOutput = regexp.MustCompile(`^\S+> `)
	nixFetchingInput = regexp.MustCompile(`^(?:fetching|downloading|unpacking|copying) `)
)

// A nixCount counts the builds or the downloads of one run of Nix.
type nixCount struct {
	begun int
	// total is as Nix has announced it; empty if it has not.
	total string
}

func (c *nixCount) next() string {
	c.begun++
	if c.total == "" {
		return ""
	}
	return fmt.Sprintf(" (%d of %s)", c.begun, c.total)
}

// Nix shows a line of Nix's log. It leaves out lists of paths, and the warnings and errors that become diagnostics.
func (t *Task) Nix(line string) { t.update(func() { t.nix(line) }) }

func (t *Task) nix(line string) {
	if match := nixWillBuild.FindStringSubmatch(line); match != nil {
		t.builds = nixCount{total: cmp.Or(match[1], "1")}
		t.step("building", strings.TrimSuffix(line, ":"))
	} else if match := nixWillFetch.FindStringSubmatch(line); match != nil {
		t.downloads = nixCount{total: cmp.Or(match[1], "1")}
		t.step("building", strings.TrimSuffix(line, ":"))
	} else if match := nixBuilding.FindStringSubmatch(line); match != nil {
		t.setStatus("building", "building "+match[1]+t.builds.next())
	} else if match := nixFetching.FindStringSubmatch(line); match != nil {
		t.setStatus("building", "fetching "+match[1]+t.downloads.next())
	} else if nixBuilderOutput.MatchString(line) {
		t.output(line)
	} else if nixFetchingInput.MatchString(line) {
		t.setStatus(t.stage, storePrefix.ReplaceAllString(termtext.WithoutCredentials(line), ""))
	}
}

// hostNix is nix for a build on a host. Its warnings become no diagnostics, and they tell why a build is slow,
// as when a cache is out of reach.
func (t *Task) hostNix(line string) {
	if strings.HasPrefix(line, "warning: ") || strings.HasPrefix(line, "waiting for ") {
		t.output(line)
	} else {
		t.nix(line)
	}
}
