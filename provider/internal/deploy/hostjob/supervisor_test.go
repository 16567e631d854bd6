package hostjob

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

// smallRun moves /run to a file system with those options.
func (f *fixture) smallRun(options string) {
	f.host.Run(`cp -a /run /var/log/run; mount -t tmpfs -o "$1" tmpfs /run; cp -a /var/log/run/. /run/`, options)
}

func TestNothingThatTheNewSystemDoesStopsARollback(t *testing.T) {
	s := plainSystems(t)
	const fillInodes = `mkdir FOLDER/fill; i=0; while true 2>/dev/null >FOLDER/fill/$i; do i=$((i + 1)); done`
	for name, c := range map[string]struct {
		fill     string
		noInodes bool
	}{
		"bytes":  {fill: "cat /dev/zero >FOLDER/fill 2>/dev/null"},
		"inodes": {fill: fillInodes, noInodes: true},
	} {
		s.each(t, "it uses up the "+name+" of every disk", func(f *fixture) {
			const limits = "size=4m,nr_inodes=300"
			f.smallRun(limits)
			f.host.Run(`for folder in /var/lib /nix/var/cloudless; do
				mkdir -p $folder; mount -t tmpfs -o "$1" tmpfs $folder; done`, limits)
			hook := ""
			for _, folder := range []string{"/run", "/var/lib", StateDir} {
				hook += strings.ReplaceAll(c.fill, "FOLDER", folder) + "\n"
			}
			f.on("new-activate", hook+"echo last words")
			job := f.switchJob(append(f.bothKeys(), file(Write, "/var/lib/app/added", "fresh"))...)

			report := f.decide(f.trial(job), LockedOut)

			if !report.Restored || report.Cause != CauseRejected {
				f.Fatalf("the host is not restored: %+v", report)
			}
			f.wantOn(f.old)
			f.wantCopies("fresh", "")
			wantLine(f, report.Output, "last words")
			full := func(disk Disk) bool { return disk.Mount == "/run" && disk.NoInodes == c.noInodes }
			if !slices.ContainsFunc(report.Disks, full) {
				f.Errorf("disks = %+v", report.Disks)
			}

			// The next job frees what earlier ones hold, and names the disk if that is not enough.
			fillAgain := "rm -rf /run/fill; " + strings.ReplaceAll(c.fill, "FOLDER", "/run") + " || true"
			f.host.Run(fillAgain)
			f.wantEnd(f.start(job).Report, Stale, CauseNoRoom)
			f.host.Run(fillAgain)
			if disks := f.wantEnd(f.start(job).Report, Refused, CauseNoRoom).Disks; !slices.ContainsFunc(disks, full) {
				f.Errorf("disks = %+v", disks)
			}
		})
	}
	s.each(t, "it prints more than the host holds", func(f *fixture) {
		f.smallRun("size=2m")
		f.on("new-activate", `yes 'a line of noise' | head -c 30000000; echo; echo last words; false`)
		f.on("old-activate", `head -c 1000000 /dev/zero | tr '\0' x; echo; echo short`)
		report := f.wantRestored(f.start(f.switchJob()).Report, CauseActivation)
		wantLine(f, report.Output, "last words")
		if size := len(strings.Join(report.Output, "\n")); size > outputBytes || report.Output[0] != "a line of noise" {
			f.Errorf("the output has %d bytes, and starts with %q", size, report.Output[0])
		}
		if !slices.Equal(report.RollbackOutput, []string{"short"}) {
			f.Errorf("want no part of the long line, got %.100q", report.RollbackOutput)
		}
		f.want("find /run /nix/var/cloudless -size +100k", "")
	})
	s.each(t, "it leaves a program that holds its output, and deletes the job's folder", func(f *fixture) {
		f.on("new-activate", "setsid sleep 600 & rm -rf /run/cloudless/jobs; false")
		// The reply says only that the job is unknown, or that it has ended.
		_, _ = f.tryStart(f.switchJob())
		f.await("test $(grep -c ^test /var/log/switch.log) = 2 && flock -n /run/cloudless/lock true")
		f.wantOn(f.old)
	})
}

func TestTheSupervisorIsCompressedOnlyForAHostWithGzip(t *testing.T) {
	plainSystems(t).each(t, "one host", func(f *fixture) {
		for _, hasGzip := range []bool{true, false} {
			if !hasGzip {
				f.host.Hide("gzip")
			}
			session, err := Open(f.Context(), f.conn, Query{})
			testenv.Must(f, err)
			defer session.Close()
			status, err := session.Status(f.Context())
			testenv.Must(f, err)
			report, err := session.Start(f.Context(), Job{ID: NewID(), After: status.LastJob}, Watch{Silence: time.Minute})
			testenv.Must(f, err)
			if session.hasGzip != hasGzip || report.Result != Kept {
				f.Errorf("where gzip is there (%t), it was used (%t) and the job was %s", hasGzip, session.hasGzip, report.Result)
			}
		}
	})
}

func TestASwitchByHandIsLeftAlone(t *testing.T) {
	s := plainSystems(t)
	third := s.store.System(testhost.System{Version: "third"})
	for name, c := range map[string]struct {
		system   string
		decision Decision
		cause    Cause
	}{
		"before a rejection":    {third, Reject, CauseRejected},
		"before a confirmation": {third, Confirm, CauseSuperseded},
		"to the very system":    {s.new, Reject, CauseRejected},
	} {
		s.each(t, name, func(f *fixture) {
			job := f.trial(f.switchJob(f.bothKeys()...))
			f.host.Switch(f.store, c.system)
			f.wantEnd(f.decide(job, c.decision), Superseded, c.cause)
			f.wantOn(c.system)
			f.wantCopies("fresh", "")
		})
	}
	s.each(t, "a profile that was set by hand", func(f *fixture) {
		job := f.trial(f.switchJob())
		f.host.Copy(f.store, third)
		f.host.Run(`nix-env -p /nix/var/nix/profiles/system --set "$1"; "$1/bin/switch-to-configuration" boot`, third)
		f.wantEnd(f.decide(job, Confirm), RolledBack, CauseSuperseded)
		f.want("readlink -e /run/current-system /boot/default", f.old+" "+third)
	})
}

func TestWhatTheSwitchSaysCountsMoreThanItsStatus(t *testing.T) {
	s := plainSystems(t)
	// once makes the next switch end like that, before it has done anything.
	once := func(message string, status int) string {
		return fmt.Sprintf("if mkdir /var/log/once 2>/dev/null; then echo %s; exit %d; fi", quote(message), status)
	}
	for _, errno := range []int{2, 4} {
		s.each(t, fmt.Sprint("a rollback that dies with errno ", errno, " is tried again"), func(f *fixture) {
			f.on("old-switch", once("Unable to list users with logind: no reply", errno))
			f.reject(f.switchJob())
		})
	}
	s.each(t, "a switch that dies of a logout is tried again", func(f *fixture) {
		f.on("new-switch", once("Error: Failed to get GID for alice", 1))
		f.keep(f.switchJob())
	})
	s.each(t, "only a failed inhibitor check asks for a reboot", func(f *fixture) {
		for script, cause := range map[string]Cause{
			"exit 100": CauseInhibited,
			`echo "Pre-switch check 'switchInhibitors' failed"; echo Pre-switch checks failed; exit 1`: CauseInhibited,
			`echo "Checking switch inhibitors... done"; echo Pre-switch checks failed; exit 1`:         CauseActivation,
		} {
			f.on("new-switch", script)
			f.wantRestored(f.start(f.switchJob()).Report, cause)
		}
	})
	s.each(t, "sudoers comes back as cloud-init left it", func(f *fixture) {
		f.host.Run("echo '#includedir /etc/sudoers.d' >/etc/sudoers")
		f.on("new-activate", "echo new >/etc/sudoers")
		f.on("old-activate", "echo old >/etc/sudoers")
		f.reject(f.switchJob())
		f.want("cat /etc/sudoers", "#includedir /etc/sudoers.d")
	})
}

func TestAUnitThatFailsDuringTheTrialFailsTheJob(t *testing.T) {
	late := testhost.Unit{Script: "until [ -e /var/log/crash ]; do sleep 0.1; done; exit 1"}
	next := testhost.System{Units: map[string]testhost.Unit{"late.service": late}}
	newSystems(t, next).each(t, "late", func(f *fixture) {
		crash := func(job Job) *Report {
			f.host.Run("rm -f /var/log/crash /run/units/*.failed")
			started := f.trial(job)
			f.await("touch /var/log/crash; systemctl -q is-failed late")
			return f.decide(started, Confirm)
		}
		job := f.switchJob()
		wantLine(f, f.wantRestored(crash(job), CauseUnits).FailedUnits, "late.service")
		job.IgnoreFailedUnits = []string{"la*"}
		f.wantEnd(crash(job), Kept, "")
	})
}

func TestAChangeOfBootLoader(t *testing.T) {
	s := newSystems(t, testhost.System{BootLoader: "systemd-boot"})
	// A guest has no /sys. firmware gives it that of EFI, with an entry for GRUB and one for the whole disk.
	// order is as printf spells it.
	firmware := func(f *fixture, order string) {
		f.host.Run(`mkdir -p /sys/firmware/efi/efivars /boot/EFI/BOOT
			variable() { printf "\7\0\0\0$2" >/sys/firmware/efi/efivars/$1-8be4df61-93ca-11d2-aa0d-00e098032b8c; }
			variable Boot000A 'g\0r\0u\0b\0x\0006\0004\0.\0e\0f\0i\0'
			variable Boot0001 'D\0i\0s\0k\0'
			variable BootOrder "$1"
			variable BootCurrent "${1%\\0\\*}\\0"
			echo grub_main >/boot/EFI/BOOT/BOOTX64.EFI`, order)
		f.on("new-boot", `[ "${NIXOS_INSTALL_BOOTLOADER-}" != 1 ] ||
			echo '#### LoaderInfo: systemd-boot 262 ####' >/boot/EFI/BOOT/BOOTX64.EFI`)
	}
	const diskFirst, grubFirst = `\1\0\12\0`, `\12\0\1\0`
	install := func(f *fixture) Job {
		job := f.switchJob()
		job.InstallBootloader = true
		return job
	}
	s.each(t, "is refused unless it is asked for", func(f *fixture) {
		firmware(f, diskFirst)
		report := f.wantEnd(f.start(f.switchJob()).Report, Refused, CauseLoaderChanged)
		wantLine(f, []string{report.OldLoader + " to " + report.NewLoader}, "GRUB to systemd-boot")
		f.wantOn(f.old)

		f.keep(install(f))
		f.wantOn(f.new)
		f.keep(f.switchJob())
	})
	s.each(t, "is noticed after the profile has made it alone", func(f *fixture) {
		f.cutPower()
		firmware(f, diskFirst)
		f.host.Switch(f.store, f.new)
		f.want("readlink /boot/default", f.old)
		f.wantEnd(f.start(f.switchJob()).Report, Refused, CauseLoaderChanged)
	})
	s.each(t, "is undone if the firmware would start the old one", func(f *fixture) {
		firmware(f, grubFirst)
		f.wantRestored(f.decide(f.trial(install(f)), Confirm), CauseLoaderUnused)
		f.want("cat /boot/installed", "install-grub.sh")
	})
	s.each(t, "is refused if it needs EFI and the host has none", func(f *fixture) {
		f.wantEnd(f.start(install(f)).Report, Refused, CauseLoaderUnused)
	})
}

func TestTheHostKeepsABoundedRecord(t *testing.T) {
	plainSystems(t).each(t, "across a restart", func(f *fixture) {
		f.keep(filesJob())
		f.host.Run(`cd "$1"; for i in $(seq 100000002 100000060); do echo "protocol 99" >$i-x; done`, StateDir+"/history")
		began := time.Now().Add(-time.Second)
		f.on("new-activate", "echo it broke; false")
		f.start(f.switchJob())
		f.on("new-activate", "")
		kept := f.trial(f.switchJob(append(f.bothKeys(), removal("/var/lib/app/gone"))...))
		f.decide(kept, Confirm)
		f.trial(filesJob(file(Write, key1, "later")))

		history := func(want string) []Record {
			f.Helper()
			records, err := History(f.Context(), f.conn)
			testenv.Must(f, err)
			got := ""
			for _, record := range records {
				got += fmt.Sprintf("%s:%s:%s:%d ", record.Phase, record.Result, record.Cause, len(record.Files))
			}
			if got != "rolling-back:rolled-back:activation:0 committing:kept::2 "+want {
				f.Fatalf("records = %s", got)
			}
			return records
		}
		history("trial:::1 ")
		f.cutPower()
		records := history("trial:died:died:1 ")
		wantLine(f, records[0].Output, "it broke")
		second := records[1]
		if second.ID != kept.id || second.System != nixstore.Path(f.new) || second.Previous != f.old ||
			second.Started.Before(began) || !slices.Equal(second.Files, []string{key1, key2}) {
			f.Errorf("record = %+v", second)
		}
		f.want("ls "+StateDir+"/history | wc -l; stat -c %a "+StateDir, fmt.Sprint(historyLength, " 700"))
		f.want(fmt.Sprintf("grep -rl -e fresh -e %x %s/history || true", file(Write, "", "fresh").Digest, StateDir), "")

		// A deployer that lost its link still learns the outcome.
		report, err := Follow(f.Context(), f.conn, kept.id, Confirm, watch)
		testenv.Must(f, err)
		if len(f.wantEnd(report, Kept, "").Host.Files) != 2 {
			f.Errorf("files = %v", report.Host.Files)
		}
	})
}

// startAsFirstRelease has the scripts of 0.1.0, as that release sent them, bring the new system, change key1 and
// remove key2. It returns when their job waits for a confirmation.
func (f *fixture) startAsFirstRelease() {
	f.Helper()
	read := func(name string) string {
		content, err := os.ReadFile("testdata/0.1.0/" + name)
		testenv.Must(f, err)
		return string(content)
	}
	f.bothKeys()
	input := "1700000000-first\n"
	for name, content := range map[string]string{
		"supervisor": read("supervisor"),
		"settings": "system=" + f.new + " platforms=$(uname -m)-linux activate=1 install=1 rollback=1 await=1 " +
			"activation_seconds=120 confirm_seconds=120\n",
		"file-1": "fresh",
		"files":  "write 0400 root:root " + key1 + "\nremove 0000 root:root " + key2 + "\n",
	} {
		input += fmt.Sprintf("%s %d\n%s", name, len(content), content)
	}
	launch := f.host.Command(read("launch"), "", "", "", "")
	launch.Stdin = strings.NewReader(input + "start\n")
	wantLine(f, []string{testenv.Output(f, launch)}, "confirm-by")
}

func TestAHostThatTheFirstReleaseLeftIsPickedUp(t *testing.T) {
	s := plainSystems(t)
	pickUp := func(f *fixture) {
		f.Helper()
		if status := f.status(); !status.Interrupted || status.Busy {
			f.Fatalf("status = %+v", status)
		}
		f.wantEnd(f.start(f.switchJob()).Report, Stale, "")
		f.want("cat "+key1+" "+key2, "stalesame")
		f.wantCopies("fresh", "")
		f.keep(f.switchJob(file(Write, key1, "later")))
		f.wantOn(f.new)
	}
	s.each(t, "while its job runs", func(f *fixture) {
		f.startAsFirstRelease()
		if status := f.status(); !status.Busy || status.Interrupted {
			f.Errorf("status = %+v", status)
		}
		f.wantEnd(f.start(filesJob(file(Write, key1, "later"))).Report, Stale, "")
		f.host.Run("cd /run/cloudless; echo confirm >jobs/1700000000-first/decision; flock lock true")
		f.want("cat /var/lib/app/*", "fresh")
		f.keep(filesJob(file(Write, key1, "later")))
		f.wantCopies("fresh", "")
	})
	s.each(t, "after its supervisor was killed", func(f *fixture) {
		f.startAsFirstRelease()
		f.host.Run(`for process in /proc/[0-9]*; do
			case $(tr '\0' ' ' 2>/dev/null <$process/cmdline) in "/bin/sh /run/cloudless/"*) kill -KILL ${process#/proc/} ;; esac
		done; flock /run/cloudless/lock true`)
		if unconfirmed := f.status().Unconfirmed; unconfirmed != f.new {
			f.Errorf("unconfirmed = %q", unconfirmed)
		}
		pickUp(f)
	})
	s.each(t, "after a power cut", func(f *fixture) {
		f.startAsFirstRelease()
		f.cutPower()
		pickUp(f)
	})
	s.each(t, "but not one that a later release left", func(f *fixture) {
		f.put(StateDir+"/journal", "cloudless-journal 99\n")
		wantLine(f, f.wantEnd(f.start(f.switchJob()).Report, Refused, CauseFiles).Output, "newer release")
	})
}
