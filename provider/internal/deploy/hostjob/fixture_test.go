package hostjob

import (
	"crypto/sha256"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

func TestMain(m *testing.M) {
	testenv.Isolate()
	os.Exit(m.Run())
}

// systems are two stand-ins that the cases of a test share. Each runs the hooks that fixture.on gives its host.
type systems struct {
	store    *testhost.Store
	old, new string
}

func newSystems(t *testing.T, next testhost.System) systems {
	t.Helper()
	t.Parallel()
	store := testhost.NewStore(t, testhost.Nix{})
	build := func(name string, system testhost.System) string {
		hook := func(step string) string {
			return strings.ReplaceAll("if [ -e FILE ]; then . FILE; fi", "FILE", "/var/log/"+name+"-"+step)
		}
		system.Version = name
		system.OnSwitch = hook("switch")
		system.OnActivate = hook("activate")
		system.OnBootloader = hook("boot")
		return store.System(system)
	}
	return systems{store: store, old: build("old", testhost.System{}), new: build("new", next)}
}

func plainSystems(t *testing.T) systems {
	t.Helper()
	return newSystems(t, testhost.System{})
}

// A fixture is a host that runs the old system and holds the new one.
type fixture struct {
	*testing.T
	systems
	host *testhost.Host
	conn *remote.Conn
}

// each runs a case on a host of its own, which is like NixOS until it restarts: /bin/sh is bash, and
// root's logins may mount.
func (s systems) each(t *testing.T, name string, test func(*fixture)) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		f := &fixture{T: t, systems: s, host: testhost.Start(t, testhost.Options{})}
		f.host.Switch(s.store, s.old)
		f.host.Copy(s.store, s.new)
		f.host.Run(`mount --bind "$(command -v bash)" /bin/sh`)
		// Only what the console starts may mount.
		f.host.Run("sshd-service restart")
		f.connect()
		test(f)
	})
}

func (f *fixture) connect() {
	f.Helper()
	conn, err := remote.Await(f.Context(), remote.Config{
		Host: "root@" + f.host.Endpoint(), PrivateKeyFile: f.host.Key.File, ConfigFile: "none",
	})
	testenv.Must(f, err)
	f.Cleanup(func() { conn.Close() })
	f.conn = conn
}

// cutPower restarts the host without a word to its programs.
func (f *fixture) cutPower() {
	f.Helper()
	testenv.Must(f, f.host.Restart(f.Context()))
	f.connect()
}

// on sets a hook, such as new-activate or old-boot.
func (f *fixture) on(hook, script string) {
	f.host.Run(`printf '%s\n' "$2" >"/var/log/$1"`, hook, script)
}

// gate is a hook that waits until the host loses power.
const gate = "touch /var/log/reached; sleep 600"

func (f *fixture) await(condition string) {
	f.Helper()
	testhost.Eventually(f, condition, func() bool { return f.host.Command(condition).Run() == nil })
}

// filesJob changes only files. Its limits are such that a loaded machine causes no rollback.
func filesJob(files ...File) Job {
	return Job{
		Files: files, Rollback: true, Await: true,
		ActivationTimeout: 2 * time.Minute, ConfirmTimeout: 2 * time.Minute,
	}
}

// switchJob brings the new system.
func (f *fixture) switchJob(files ...File) Job {
	job := filesJob(files...)
	job.System = nixstore.Path(f.new)
	job.Activate = true
	job.Install = true
	return job
}

func file(change Change, path, content string) File {
	return File{
		Change: change, Path: path, Owner: "root", Group: "root", Mode: 0o400,
		Digest: sha256.Sum256([]byte(content)), Size: int64(len(content)),
		Open: func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(content)), nil },
	}
}

func removal(path string) File { return File{Change: Remove, Path: path} }

// put writes a file as an earlier job would have.
func (f *fixture) put(path, content string) {
	f.host.Run(`mkdir -p "${1%/*}"; printf %s "$2" >"$1"; chmod 400 "$1"`, path, content)
}

var watch = Watch{Silence: time.Minute}

func (f *fixture) status() *Status {
	f.Helper()
	status, err := Inspect(f.Context(), f.conn, Query{})
	testenv.Must(f, err)
	return status
}

// A running job has been started, with the session that did so.
type running struct {
	*Report
	id      ID
	session *Session
}

func (f *fixture) tryStart(job Job) (running, error) {
	f.Helper()
	session, err := Open(f.Context(), f.conn, Query{})
	testenv.Must(f, err)
	f.Cleanup(session.Close)
	status, err := session.Status(f.Context())
	testenv.Must(f, err)
	job.ID = NewID()
	job.After = status.LastJob
	job.Platforms = []string{status.Machine + "-linux"}
	report, err := session.Start(f.Context(), job, watch)
	return running{report, job.ID, session}, err
}

func (f *fixture) start(job Job) running {
	f.Helper()
	started, err := f.tryStart(job)
	testenv.Must(f, err)
	return started
}

// trial starts a job that must get as far as waiting for a decision.
func (f *fixture) trial(job Job) running {
	f.Helper()
	started := f.start(job)
	if started.Result != "" || started.Phase != PhaseTrial || started.TimeLeft <= 0 {
		f.Fatalf("the job does not wait for a decision: %+v", started.Report)
	}
	return started
}

func (f *fixture) decide(job running, decision Decision) *Report {
	f.Helper()
	defer job.session.Close()
	if job.Result != "" {
		return job.Report
	}
	report, err := job.session.Decide(f.Context(), decision, watch)
	testenv.Must(f, err)
	return report
}

// keep runs a job that must succeed, and checks what the host says of its files.
func (f *fixture) keep(job Job) *Report {
	f.Helper()
	report := f.wantEnd(f.decide(f.start(job), Confirm), Kept, "")
	f.want("cat "+StateDir+"/history/* | grep -F /supervisor: || true", "")
	for _, wanted := range job.Files {
		got := report.Host.Files[wanted.Path]
		if wanted.Change != Remove && got != (FileStatus{Digest: wanted.Digest, Mode: wanted.Mode}) {
			f.Errorf("%s is reported as %+v", wanted.Path, got)
		}
	}
	return report
}

// reject runs a job up to its trial, and then wants it wholly undone.
func (f *fixture) reject(job Job) {
	f.Helper()
	f.wantRestored(f.decide(f.trial(job), Reject), CauseRejected)
}

func (f *fixture) wantEnd(report *Report, result Result, cause Cause) *Report {
	f.Helper()
	if report.Result != result || report.Cause != cause {
		f.Fatalf("want %s for the cause %q, got %+v", result, cause, report)
	}
	output := strings.Join(slices.Concat(report.Output, report.RollbackOutput), "\n")
	if strings.Contains(output, "/supervisor:") {
		f.Errorf("the shell complained:\n%s", output)
	}
	return report
}

func (f *fixture) wantRestored(report *Report, cause Cause) *Report {
	f.Helper()
	if !f.wantEnd(report, RolledBack, cause).Restored {
		f.Errorf("the host is not restored: %+v", report)
	}
	f.wantOn(f.old)
	return report
}

func (f *fixture) wantOn(system string) {
	f.Helper()
	f.want("readlink -e /run/current-system /nix/var/nix/profiles/system /boot/default",
		system+" "+system+" "+system)
}

// want compares the words that a script prints on the host.
func (f *fixture) want(script, words string) {
	f.Helper()
	if got := strings.Join(strings.Fields(f.host.Run(script)), " "); got != words {
		f.Errorf("%s\nprinted %q, want %q", script, got, words)
	}
}

// wantCopies checks that content lies at just these paths, and that no job has left anything behind.
func (f *fixture) wantCopies(content, paths string) {
	f.Helper()
	const folders = "/var/lib /run/ /nix/var"
	f.want("grep -rlxF -D skip "+content+" "+folders+" | sort", paths)
	f.want(`find `+folders+` -name '.cloudless-*' -o -name 'file-*' -o -name journal -o -name reserve
		grep -F -e /.cloudless- -e //deleted /proc/self/mountinfo || true`, "")
}

func wantLine(t testing.TB, lines []string, part string) {
	t.Helper()
	if text := strings.Join(lines, "\n"); !strings.Contains(text, part) {
		t.Errorf("%q is missing from:\n%s", part, text)
	}
}
