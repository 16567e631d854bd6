package deploy

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy/hostjob"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

func text(data string) Content {
	content, err := NewContent([]byte(data))
	if err != nil {
		panic(err)
	}
	return content
}

func secret(name, content string, units ...string) File {
	return File{
		Path:         SecretsDir + "/" + name,
		Owner:        "root",
		Group:        "root",
		Mode:         0o400,
		Content:      text(content),
		Secret:       true,
		RestartUnits: units,
	}
}

func values(content string) File {
	return File{Path: ValuesPath, Owner: "root", Group: "root", Mode: 0o644, Content: text(content)}
}

func (f *fixture) secret(name string) string {
	f.Helper()
	return f.host.Run(`cat "$1"`, SecretsDir+"/"+name)
}

// wantTidy checks that the secrets folder holds just these names, and that no job left anything behind.
func (f *fixture) wantTidy(names string) {
	f.Helper()
	wantEqual(f, "secrets", f.host.Run(`echo $(ls -A "$1")`, SecretsDir), names)
	wantEqual(f, "leftovers", f.host.Run(`grep cloudless/ /proc/self/mounts || true
		find /var/lib/cloudless /run/cloudless \
			-name journal -o -name '.cloudless-*' -o -name 'file-*' 2>/dev/null || true`), "")
}

// reader is a unit that logs the secret that it starts with.
func reader(name string) testhost.Unit {
	return testhost.Unit{Script: fmt.Sprintf(`echo "$(cat %s/%s)"`, SecretsDir, name), Oneshot: true}
}

func (f *fixture) unitLog(unit string) string {
	return strings.Join(strings.Fields(f.host.Read("/var/log/"+unit+".log")), " ")
}

func TestOnlyChangedSecretsAreTouchedAndRestartTheirUnitsOnce(t *testing.T) {
	f := newFixture(t, system{})
	units := map[string]testhost.Unit{"db.service": reader("db"), "vpn.service": reader("vpn")}
	request := f.build(system{Units: units})
	request.Files = []File{
		secret("db", "one", "db.service"),
		secret("db2", "one", "db.service"),
		secret("vpn", "key", "vpn.service"),
		secret("gone", "x"),
	}
	f.deploy(request)
	wantEqual(t, "starts of db", f.unitLog("db.service"), "one")
	wantEqual(t, "modes", f.host.Run(`cd "$1"; echo $(stat -c %a . db)`, SecretsDir), "711 400")
	identity := func() string { return f.host.Run(`stat -c '%i %y %z' "$1/vpn"`, SecretsDir) }
	before, sent := identity(), f.relay.Sent()

	request.Previous, request.Remove = request.System, []string{SecretsDir + "/gone", SecretsDir + "/db"}
	request.Files = []File{secret("db", "two", "db.service"), secret("db2", "two", "db.service"), request.Files[2]}
	f.deploy(request)
	wantEqual(t, "starts of db", f.unitLog("db.service"), "one two")
	wantEqual(t, "starts of vpn", f.unitLog("vpn.service"), "key")
	wantEqual(t, "the unchanged secret", identity(), before)
	wantEqual(t, "actions", f.actions(), "test boot")
	if sent = f.relay.Sent() - sent; sent > 96<<10 {
		t.Errorf("a change of secrets sent %d bytes", sent)
	}
	f.wantTidy("db db2 vpn")
}

func TestRollbackRestoresSecretsAndValues(t *testing.T) {
	f := newFixture(t, system{})
	units := map[string]testhost.Unit{"db.service": reader("db")}
	request := f.build(system{Units: units})
	request.Files = []File{secret("db", "one", "db.service"), secret("gone", "kept"), values("1")}
	f.deploy(request)

	f.old = string(request.System)
	next := f.build(system{Units: units, OnActivate: "cat " + ValuesPath + " >/var/log/seen"})
	next.Files = []File{secret("db", "two", "db.service"), secret("added", "x"), values("2")}
	next.Remove = []string{SecretsDir + "/gone"}
	next.HealthChecks = []HealthCheck{failingCheck}
	f.rollBack(next, CauseHealth)
	wantEqual(t, "values during activation", f.host.Read("/var/log/seen"), "2")
	wantEqual(t, "values", f.host.Read(ValuesPath), "1")
	wantEqual(t, "starts of db", f.unitLog("db.service"), "one two one")
	f.wantTidy("db gone")

	next.HealthChecks = nil
	f.deploy(next)
	wantEqual(t, "secret", f.secret("db"), "two")
	f.wantTidy("added db")
}

func TestRemovalOfASecretIsOnTrialToo(t *testing.T) {
	f := newFixture(t, system{})
	request := f.request(f.old)
	request.Remove, request.SSH.LoginTimeout = []string{"/root/.ssh/authorized_keys"}, time.Second
	f.rollBack(request, CauseLogin)

	request = f.request(f.old)
	request.Files = []File{secret("gone", "x"), secret("linked", "x"), secret("rewritten", "x")}
	f.deploy(request)
	next := f.build(
		system{OnActivate: "cd " + SecretsDir + "; ln -sf /etc/passwd linked; echo own >new; mv new rewritten"},
	)
	for _, file := range request.Files {
		next.Remove = append(next.Remove, file.Path)
	}
	wantText(t, strings.Join(f.deploy(next).Warnings, " "), "rewritten")
	f.wantTidy("linked rewritten")
}

func TestRestartBeforeConfirmationBootsTheOldSystem(t *testing.T) {
	f := newFixture(t, system{})
	request, err := f.interrupt(
		t.Context(),
		stages["activation"],
		time.Minute,
		func() { testenv.Must(t, f.host.Restart(t.Context())) },
	)
	wantEqual(t, "cause", errorAs[*Failure](t, err).Cause, CauseRestarted)
	f.wantOn(f.old)

	// The logins of a guest may not mount, so its old secret comes back only with the next job.
	request.System, request.Files = nixstore.Path(f.old), nil
	f.deploy(request)
	wantEqual(t, "secret", f.secret("db"), "one")
	f.wantTidy("db")
}

func TestSecretGoesToAnOwnerThatActivationCreates(t *testing.T) {
	testhost.NeedSeveralUsers(t)
	f := newFixture(t, system{})
	file := secret("db", "one", "db.service")
	file.Owner, file.Group, file.Mode = "postgres", "postgres", 0o440
	permissions := "stat -c %u:%g:%a " + file.Path

	request := f.build(system{})
	request.Files = []File{file}
	wantText(t, f.rollBack(request, hostjob.CauseOwner).Output, "postgres")
	f.wantTidy("")

	// A system that only waits for the next boot cannot have made the owner yet.
	request.Action = Boot
	f.deploy(request)
	wantEqual(t, "permissions", f.host.Run(permissions), "0:0:440")

	request = f.build(system{
		OnActivate: permissions + ` >/var/log/meanwhile
			echo postgres:x:71:71::/:/bin/false >>/etc/passwd; echo postgres:x:71: >>/etc/group`,
		Units: map[string]testhost.Unit{
			"db.service": {Script: `[ "$(` + permissions + `)" = 71:71:440 ] && echo started`, Oneshot: true},
		},
	})
	request.Files = []File{file}
	f.deploy(request)
	wantText(t, f.host.Read("/var/log/meanwhile"), ":440")
	wantEqual(t, "starts of db", f.unitLog("db.service"), "started")
}

func TestDriftOfASecretIsMendedAndAcceptedContentStays(t *testing.T) {
	f := newFixture(t, system{})
	request := f.request(f.old)
	request.Files = []File{
		secret("edited", "one"),
		secret("opened", "one"),
		secret("deleted", "one"),
		secret("linked", "one"),
	}
	f.deploy(request)
	f.host.Run(`cd "$1"; echo other >edited; chmod 644 opened; rm deleted
		echo bystander >/var/log/target; ln -sf /var/log/target linked`, SecretsDir)

	for i := range request.Files {
		request.Files[i].Content = text("two")
		request.Files[i].Accept = func(found Digest) bool { return found == sha256.Sum256([]byte("one")) }
	}
	f.deploy(request)
	const list = `cd "$1"; for name in *; do printf '%s ' "$name=$(cat $name),$(stat -c %a $name)"; done`
	wantEqual(
		t,
		"secrets",
		f.host.Run(list, SecretsDir),
		"deleted=two,400 edited=two,400 linked=two,400 opened=one,400",
	)
	wantEqual(t, "the link's target", f.host.Read("/var/log/target"), "bystander")
}

func TestAnyContentAndPathArriveIntact(t *testing.T) {
	f := newFixture(t, system{})
	binary := make([]byte, 3<<20)
	for i := range binary {
		binary[i] = byte(i * i >> 5)
	}
	odd := secret("odd", "start\nend\r\n")
	odd.Path = `/var/lib/a b/$(touch x)'"\*;é`
	request := f.request(f.old)
	request.Files = []File{secret("binary", string(binary)), secret("empty", ""), odd}
	f.deploy(request)
	for _, file := range request.Files {
		wantEqual(t, file.Path, f.host.Run(`sha256sum <"$1"`, file.Path), fmt.Sprintf("%x  -", file.Content.Digest()))
	}
	wantEqual(t, "ending of a second run", f.deploy(request).Ending, Untouched)

	odd.Path = "/var/log"
	request.Files = []File{secret("empty", "changed"), odd}
	wantText(t, f.rollBack(request, hostjob.CauseFiles).Output, "/var/log is a folder")
	wantEqual(t, "the secret before the bad one", f.secret("empty"), "")
}

func TestSecretsStayOutOfArgumentsAndErrors(t *testing.T) {
	f := newFixture(t, system{})
	const marker = "hunter2-marker"
	request := f.build(system{OnActivate: `cat /proc/[0-9]*/cmdline /proc/[0-9]*/environ >/var/log/processes 2>/dev/null
		. ` + SecretsDir + `/env; echo "cannot log in with $PASSWORD"; false`})
	request.Files = []File{secret("env", "PASSWORD='"+marker+"'\n")}
	wantText(t, f.rollBack(request, hostjob.CauseActivation).Output, "cannot log in with (secret)")
	processes := f.host.Read("/var/log/processes")
	wantText(t, processes, "supervisor")
	wantEqual(t, "the secret shows in a process", strings.Contains(processes, marker), false)
}

func TestNewHostKeyIsWarnedOfUnlessItIsTrusted(t *testing.T) {
	f := newFixture(t, system{})
	place := func(key testhost.Key, trusted string) string {
		file := secret("", key.Private)
		file.Path = "/persist/etc/ssh/ssh_host_ed25519_key"
		request := f.request(f.old)
		request.Files = []File{file}
		request.SSH.HostKey = f.host.HostKey + "\n" + trusted
		return strings.Join(f.deploy(request).Warnings, " ")
	}
	key := testhost.NewKey(t)
	wantText(t, place(key, ""), strings.Fields(key.Public)[1])
	key = testhost.NewKey(t)
	wantEqual(t, "warnings", place(key, key.Public), "")
}
