//go:build vm && linux && amd64

package machines

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

// rentAndFollow rents a VM and prints its console. $0 is the sandbox's program.
const rentAndFollow = `
post() { curl -fsS -H 'X-API-KEY: any' -H 'Content-Type: application/json' -X POST "$@"; }
id=$(post -H 'Idempotency-Key: k' -d "$1" "$FLUENCE_ENDPOINT/v3/vms" | sed 's/.*"id":"\([^"]*\)".*/\1/')
post "$FLUENCE_ENDPOINT/v3/vms/$id/provision" >/dev/null
exec "$0" console web --follow
`

// processesUsing returns the command lines that name a folder.
func processesUsing(dir string) (lines []string) {
	files, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, file := range files {
		if line, _ := os.ReadFile(file); strings.Contains(string(line), dir) {
			lines = append(lines, string(line))
		}
	}
	return lines
}

func TestTheCommandLeavesNothingHoweverItEnds(t *testing.T) {
	image, program := buildImage(t), testenv.Binary(t, "cloudless-sandbox")
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		// The comma is special on QEMU's command line.
		tmp := filepath.Join(t.TempDir(), "a, b")
		testenv.Must(t, os.Mkdir(tmp, 0o700))
		cmd := exec.CommandContext(t.Context(), program,
			"run", "--vm", "--image", biosURL+"="+image, "--boot-time", "10ms", "--",
			"sh", "-euc", rentAndFollow, program, `{"name":"web","bootDisk":`+biosDisk+`}`)
		cmd.Env = append(os.Environ(), "TMPDIR="+tmp, "CLOUDLESS_SANDBOX_ACCEL=tcg")
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
		cmd.Stderr = t.Output()
		stdout, err := cmd.StdoutPipe()
		testenv.Must(t, err)
		testenv.Must(t, cmd.Start())

		booted := false
		for lines := bufio.NewScanner(stdout); !booted && lines.Scan(); {
			booted = strings.Contains(lines.Text(), "guest: ready")
		}
		if running := processesUsing(tmp); !booted || len(running) != 2 {
			t.Fatalf("want a booted QEMU and the cleaner, have %q", running)
		}

		testenv.Must(t, syscall.Kill(-cmd.Process.Pid, signal))
		_ = cmd.Wait() // it reports the signal
		clean := func() bool {
			left, err := os.ReadDir(tmp)
			return err == nil && len(left) == 0 && len(processesUsing(tmp)) == 0
		}
		if signal == syscall.SIGINT && !clean() {
			t.Errorf("the sandbox ended before its clean-up: %q", processesUsing(tmp))
		}
		testhost.Eventually(t, "all is gone after "+signal.String(), clean)
	}
}
