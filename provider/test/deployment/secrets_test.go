package deployment_test

import (
	"archive/zip"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

const secretsDir = "/var/lib/cloudless/secrets/"

func TestSecretsAreUpdatedInPlaceAndLeaveNoTrace(t *testing.T) {
	f := newFixture(t)
	const fromFile, writeOnly = "marker-from-file", "marker-write-only"
	path, source := f.store.System(system{}), filepath.Join(t.TempDir(), "db.key")
	f.Write("variables.tf", `variable "token" { ephemeral = true }`)
	f.Env = append(f.Env, "TF_VAR_token="+writeOnly)
	secrets := func(version int) string {
		return fmt.Sprintf(`secrets = {
  db    = { source_file = %q }
  token = { content_wo = var.token, content_wo_version = %d, path = "/etc/app/token", mode = "0440" }
}`, source, version)
	}
	f.set(path, secrets(1))
	wantText(t, f.applyFails(), "db.key: no such file", "The host was not touched")
	wantEqual(t, "connections", f.relay.Connections(), 0)

	testenv.WriteFile(t, source, fromFile)
	env := f.Env
	f.Env = append(f.Env, "TF_LOG=trace")
	log := f.Run("plan", "-out=plan") + f.apply("plan")
	f.Env = env
	wantEqual(t, "secrets", f.host.Read(secretsDir+"db")+" "+f.host.Read("/etc/app/token"), fromFile+" "+writeOnly)
	wantText(t, log, ": placing "+secretsDir+"db", ": copied ", ": activating "+path, ": confirming")
	f.Write("log", log)
	f.Write("private", string(f.instance().Private))
	plan, err := zip.OpenReader(filepath.Join(f.Dir, "plan"))
	testenv.Must(t, err)
	defer plan.Close()
	traces := spellings(fromFile, writeOnly, strings.Split(f.host.Key.Private, "\n")[3])
	// The provider block holds the key, and a saved plan holds the configuration.
	wantEqual(t, "in the workspace", filesHolding(t, os.DirFS(f.Dir), traces), "provider.tf")
	wantEqual(t, "in the plan", filesHolding(t, plan, traces), "tfconfig/m-/provider.tf")
	wantEqual(t, "in the host's store", filesHolding(t, os.DirFS(f.host.Path("/nix/store")), traces), "")

	// The ephemeral value differs in each run, and counts only with a new version.
	switches := f.switches()
	f.Env = append(f.Env, "TF_VAR_token=second")
	testenv.WriteFile(t, source, "rotated")
	wantText(t, f.apply(), `db" = "source_file changed" -> "current"`, "0 added, 1 changed, 0 destroyed")
	wantEqual(t, "secrets", f.host.Read(secretsDir+"db")+" "+f.host.Read("/etc/app/token"), "rotated "+writeOnly)

	f.host.Run("chmod 644 " + secretsDir + "db; echo tampered >/etc/app/token")
	wantText(t, f.apply(), `db" = "owner or mode changed on the host"`, `token" = "changed on the host"`)
	wantEqual(t, "secrets", f.host.Run("echo $(stat -c %a "+secretsDir+"db; cat /etc/app/token)"), "400 second")

	f.Env = append(f.Env, "TF_VAR_token=third")
	f.set(path, `secrets = { token = { content_wo = var.token, content_wo_version = 2, path = "/etc/app/token" } }`)
	f.apply()
	wantEqual(t, "secrets", f.host.Run("ls "+secretsDir+"; cat /etc/app/token"), "third")
	wantEqual(t, "activations", f.switches(), switches)
	f.wantEmptyPlan()
}

func TestSourceFileMayChangeBetweenPlanAndApply(t *testing.T) {
	f := newFixture(t)
	const secrets = `secrets = { db = { source_file = "db.key" } }`
	f.Write("db.key", "one")
	f.set(f.store.System(system{}), secrets)
	f.apply()

	f.set(f.store.System(system{Version: "2"}), secrets)
	f.Run("plan", "-out=plan")
	f.Write("db.key", "two")
	f.apply("plan")
	wantEqual(t, "secret", f.host.Read(secretsDir+"db"), "two")

	f.Write("db.key", "three")
	f.apply("-refresh=false")
	wantEqual(t, "secret", f.host.Read(secretsDir+"db"), "three")
}

func TestWriteOnlySecretsFollowTheirPathsAndOutliveARenaming(t *testing.T) {
	f := newFixture(t)
	path := f.store.System(system{})
	place := func(first, second string) string {
		const secret = `%s = { content_wo = %q, content_wo_version = 1, path = %q }`
		var secrets []string
		for i, spec := range []string{first, second} {
			name, content, _ := strings.Cut(spec, "=")
			secrets = append(secrets, fmt.Sprintf(secret, name, content, fmt.Sprint("/etc/app/", i)))
		}
		f.set(path, "secrets = { "+strings.Join(secrets, ", ")+" }")
		f.apply()
		return f.host.Run("cat /etc/app/0 /etc/app/1")
	}
	place("a=A", "b=B")
	wantEqual(t, "after swapping", place("b=B", "a=A"), "BA")
	wantEqual(t, "after renaming", place("renamed=X", "a=A"), "BA")
}

func TestDriftOfASecretSurvivesARefreshThatFails(t *testing.T) {
	f := newFixture(t)
	f.Write("db.key", "one")
	f.set(f.store.System(system{}), `secrets = { db = { source_file = "db.key" } }`)
	f.apply()
	f.host.Run("rm " + secretsDir + "db")
	f.apply("-refresh-only")
	f.relay.Refuse(true)
	wantText(t, f.Run("plan"), "was not refreshed", `db" = "missing on the host" -> "current"`)
}

func TestWhatCanNeverBeSentFailsThePlanButNotDestroy(t *testing.T) {
	f := newFixture(t)
	path := f.store.System(system{})
	tooLarge := func(name string) { testenv.Must(t, os.Truncate(f.Write(name, ""), deploy.MaxFileSize+1)) }
	tooLarge("large")
	f.set(path, `secrets = { a = { source_file = "large" }, b = { source_file = "." } }`)
	wantText(t, f.Fail("plan"), "large: it is larger than 16 MiB", "it is not a regular file")

	const text = `format("%17000000s", "")`
	f.set(
		path,
		"runtime_values = { a = "+text+" }",
		"secrets = { a = { content_wo = "+text+", content_wo_version = 1 } }",
	)
	wantText(t, f.Fail("validate"), "Invalid runtime_values", "Invalid content_wo", "larger than 16 MiB")

	f.Write("db.key", "one")
	f.set(path, `secrets = { db = { source_file = "db.key" } }`)
	f.apply()
	tooLarge("db.key")
	wantText(t, f.Run("plan"), "Warning: Cannot read the content")
	wantText(t, f.Run("destroy", "-auto-approve"), "1 destroyed")
}

// spellings returns the texts, and the forms in which they or their plain hashes might be stored.
func spellings(texts ...string) (all []string) {
	for _, text := range texts {
		hash := sha256.Sum256([]byte(text))
		all = append(
			all,
			text,
			base64.RawStdEncoding.EncodeToString([]byte(text)),
			hex.EncodeToString(hash[:]),
			base64.RawStdEncoding.EncodeToString(hash[:]),
		)
	}
	return all
}

// filesHolding names the files that hold any of the texts.
func filesHolding(t *testing.T, files fs.FS, texts []string) string {
	t.Helper()
	var found []string
	testenv.Must(t, fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := fs.ReadFile(files, name)
		for _, text := range texts {
			if strings.Contains(string(content), text) {
				found = append(found, name)
			}
		}
		return err
	}))
	return strings.Join(found, " ")
}

func TestAKeyThatActivationReadsActivatesAgainOnTrial(t *testing.T) {
	f := newFixture(t)
	path := f.store.System(system{OnActivate: "cat " + secretsDir + "key >/var/log/decrypted || true"})
	f.host.Switch(f.store, path)
	source := testenv.WriteFile(t, filepath.Join(t.TempDir(), "key"), "good-1")
	configure := func(reactivate bool) {
		f.set(path, `reboot = "always"`, `confirm_timeout = "20s"`,
			`health_checks = [{ command = "! grep bad /var/log/decrypted", timeout = "2s" }]`,
			fmt.Sprintf(`secrets = { key = { source_file = %q, reactivate = %t } }`, source, reactivate))
	}
	decrypted := func() string { return f.host.Read("/var/log/decrypted") }
	bootID := func() string { return f.host.Run("cat /proc/sys/kernel/random/boot_id") }

	// The host was installed without its key, and placing that activates nothing.
	configure(false)
	f.apply()
	wantEqual(t, "without reactivate", decrypted(), "")
	boot := bootID()
	configure(true)
	f.apply()
	wantEqual(t, "once it is turned on", decrypted(), "good-1")
	f.wantEmptyPlan()

	testenv.WriteFile(t, source, "bad")
	wantText(t, f.applyFails(), "rolled back")
	wantEqual(t, "after a rollback", decrypted()+" "+f.host.Read(secretsDir+"key"), "good-1 good-1")
	testenv.WriteFile(t, source, "good-2")
	f.apply()
	wantEqual(t, "after a change", decrypted(), "good-2")
	wantEqual(t, "the boot, since the system is the same", bootID(), boot)
}
