package deployment_test

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

// secretsIn returns the secrets argument for words of the form NAME=CONTENT. The files go to /var/lib/app.
func (f *fixture) secretsIn(words string) string {
	var secrets []string
	for word := range strings.FieldsSeq(words) {
		name, content, _ := strings.Cut(word, "=")
		f.Write(content+".txt", content)
		secrets = append(secrets,
			fmt.Sprintf(`%s = { source_file = "%s.txt", path = "/var/lib/app/%[1]s" }`, name, content))
	}
	return "secrets = {\n" + strings.Join(secrets, "\n") + "\n}"
}

func (f *fixture) wantAppFiles(names string) {
	f.t.Helper()
	wantEqual(f.t, "files on the host", f.host.Run("echo $(ls -A /var/lib/app)"), names)
}

const failingHealthCheck = `health_checks = [{ command = "false", timeout = "1s" }]`

func TestFilesThatAFailedCreateLeftGoWithTheNextApply(t *testing.T) {
	f := newFixture(t)
	path := f.store.System(system{})
	f.host.Switch(f.store, path)
	// The install has placed two of the files, and another deployment the third.
	f.host.Run(`mkdir /var/lib/app; cd /var/lib/app; umask 277
		printf one >misplaced; printf two >installed; printf three >foreign`)

	f.set(path, f.secretsIn("misplaced=one installed=two foreign=other"), failingHealthCheck)
	f.applyFails()
	f.set(path, f.secretsIn("left=four replaced=five"), failingHealthCheck, "rollback = false")
	f.applyFails()
	f.host.Run("printf theirs >/var/lib/app/replaced")
	f.wantAppFiles("foreign installed left misplaced replaced")

	f.set(path, f.secretsIn("corrected=one"))
	f.apply()
	f.wantAppFiles("corrected foreign installed replaced")
	f.wantEmptyPlan()

	// What a create that succeeded has placed is no leftover, even once its deployment is destroyed.
	f.host.Run("printf four >/var/lib/app/left")
	f.Run("destroy", "-auto-approve")
	f.set(path)
	f.apply()
	f.wantAppFiles("corrected foreign installed left replaced")
}

func TestFilesOfAnUpdateWhoseEndWasNotSeenGoWithTheNextApply(t *testing.T) {
	f := newFixture(t)
	const gate = "if [ -e /var/log/shut ]; then touch /var/log/reached; " +
		"while [ -e /var/log/shut ]; do sleep 0.1; done; fi"
	path := f.store.System(system{OnBootloader: gate})
	f.set(path, f.secretsIn("db=one"))
	f.apply()

	f.host.Run("touch /var/log/shut")
	f.set(path, f.secretsIn("db=one added=two"), "install_bootloader = true")
	cmd := f.Command("apply", "-auto-approve")
	testenv.Must(t, cmd.Start())
	testhost.Eventually(t, "the boot loader runs", func() bool {
		_, err := os.Stat(f.host.Path("/var/log/reached"))
		return err == nil
	})
	testenv.Must(t, cmd.Process.Signal(syscall.SIGINT))
	if cmd.Wait() == nil {
		t.Fatal("the apply succeeded")
	}
	f.host.Run("rm /var/log/shut; flock -s /run/cloudless/lock true")
	f.wantAppFiles("added db")

	f.set(path, f.secretsIn("db=one"))
	f.apply()
	f.wantAppFiles("db")
	f.wantEmptyPlan()
}
