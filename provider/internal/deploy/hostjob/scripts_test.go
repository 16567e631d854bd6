package hostjob

import (
	"maps"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

// The linter reads the files, in which the protocol's words and the job's settings are not defined.
func TestScriptsAsSentSetEveryVariableAndUseEveryWord(t *testing.T) {
	t.Parallel()
	all := ""
	for name, script := range map[string]string{
		"supervisor": (&Job{}).supervisor(),
		"inspect":    inspectScript(),
		"launch":     launchScript(),
		"follow":     followScript(),
		"history":    historyScript(),
		"profile":    generationsScript(),
		"attended":   attendedScript(),
		"reboot":     rebootScript(),
		"mark":       markScript(),
		"hold":       holdScript(),
		"left":       markLeftScript(),
		"systems":    generationSystemsScript(),
		"secrets":    readSecretsScript(),
	} {
		all += script
		cmd := exec.CommandContext(t.Context(), testenv.Tool(t, "shellcheck"),
			"--shell=dash", "--enable=check-unassigned-uppercase", "--include=SC2153,SC2154", "-")
		cmd.Stdin = strings.NewReader(script)
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("%s: %v\n%s", name, err, out)
		}
	}
	defined := vocabulary()
	maps.Copy(defined, (&Job{}).settings())
	for name := range defined {
		if !regexp.MustCompile(`\$\{?` + name + `\b`).MatchString(all) {
			t.Errorf("no script uses %s", name)
		}
	}
}

func TestOnlyFunctionsThatNothingReachesAreDropped(t *testing.T) {
	const (
		used   = "first() {\n\tif true; then\n\t\teach second\n\tfi\n}\nsecond() (\n\tfirst\n)\n"
		unused = "first_too() {\n\tlast\n}\nlast() {\n\tfirst_too\n}\n"
		main   = "trap 'first' EXIT\n"
	)
	if got := withoutUnusedFunctions(used + unused + main); got != used+main {
		t.Errorf("got:\n%s", got)
	}
}

func TestQuotedTextStaysText(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		text := rapid.StringOf(rapid.RuneFrom([]rune("a '\"\\$`;*\n!é"))).Draw(r, "text")
		out, err := exec.CommandContext(t.Context(), "/bin/sh", "-c", "printf %s "+quote(text)).Output()
		if err != nil || string(out) != text {
			r.Fatalf("sh read %q as %q: %v", text, out, err)
		}
	})
}
