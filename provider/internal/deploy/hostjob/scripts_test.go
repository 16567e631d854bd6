package hostjob

import (
	"os/exec"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

// A fragment alone cannot show a variable that is never set or never read.
func TestJoinedScriptsSetAndUseEveryVariable(t *testing.T) {
	t.Parallel()
	for name, check := range map[string]struct{ script, codes string }{
		"supervisor": {supervisorScript, "SC2154,SC2034"},
		"launch":     {launchScript, "SC2154"},
		"follow":     {followScript, "SC2154"},
		"reboot":     {rebootScript, "SC2154"},
	} {
		cmd := exec.CommandContext(t.Context(), testenv.Tool(t, "shellcheck"), "--shell=sh", "--include="+check.codes, "-")
		cmd.Stdin = strings.NewReader(check.script)
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("%s: %v\n%s", name, err, out)
		}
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
