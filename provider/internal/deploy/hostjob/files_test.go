package hostjob

import (
	"cmp"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

const (
	key1 = "/var/lib/app/key1"
	key2 = "/var/lib/app/key2"
)

// bothKeys puts two secrets on the host, and returns files that change the first and keep the second.
func (f *fixture) bothKeys() []File {
	f.put(key1, "stale")
	f.put(key2, "same")
	return []File{file(Write, key1, "fresh"), file(Keep, key2, "same")}
}

func TestFilesSurviveWhatTheNewSystemDoesToTheirFolder(t *testing.T) {
	s := plainSystems(t)
	for name, c := range map[string]struct{ before, new, old, place string }{
		"a disk is mounted over it": {
			before: "mkdir /var/log/disk",
			new:    "mountpoint -q /var/lib/app || mount --bind /var/log/disk /var/lib/app",
			old:    "! mountpoint -q /var/lib/app || umount /var/lib/app",
		},
		"it is made anew": {new: "rm -rf /var/lib/app && mkdir /var/lib/app"},
		"its link leads elsewhere": {
			before: "cd /var/lib; mkdir one two; ln -s one app",
			new:    "ln -sfn two /var/lib/app",
			old:    "ln -sfn one /var/lib/app",
			place:  "/var/lib/two",
		},
		"its files are opened up": {new: "chmod -R a+rw /var/lib/app"},
	} {
		s.each(t, name, func(f *fixture) {
			f.host.Run(c.before)
			files := f.bothKeys()
			f.on("new-activate", c.new)
			f.on("old-activate", c.old)

			job := f.trial(f.switchJob(files...))
			f.want("cat "+key1+" "+key2, "freshsame")
			f.wantRestored(f.decide(job, Reject), CauseRejected)
			f.want("cat "+key1+" "+key2+"; ls -A /var/log/disk 2>/dev/null || true", "stalesame")
			f.wantCopies("fresh", "")

			f.keep(f.switchJob(files...))
			place := cmp.Or(c.place, "/var/lib/app")
			f.wantCopies("fresh", place+"/key1")
			f.wantCopies("same", place+"/key2")
			// Nothing lies under a mount either.
			f.want("if umount /var/lib/app 2>/dev/null; then ls -A /var/lib/app; fi", "")
			f.wantCopies("stale", "")
		})
	}
}

func TestUnitsRestartWhenTheirFileIsPutBack(t *testing.T) {
	units := map[string]testhost.Unit{
		"patient.service": {Script: "cat " + key2 + " 2>/dev/null || echo none", Oneshot: true},
		"strict.service":  {Script: "test -e " + key2, Oneshot: true},
	}
	newSystems(t, testhost.System{Units: units}).each(t, "mount", func(f *fixture) {
		files := f.bothKeys()
		files[1].RestartUnits = []string{"patient.service"}
		f.on("new-activate", "mountpoint -q /var/lib/app || mount -t tmpfs tmpfs /var/lib/app")
		f.keep(f.switchJob(files...))
		f.want("cat /var/log/patient.service.log", "none same")
	})
}

func TestPaths(t *testing.T) {
	s := plainSystems(t)
	for _, mounts := range []string{"with", "without"} {
		s.each(t, "one file mounted from persistent storage, "+mounts+" mounts of ours", func(f *fixture) {
			if mounts == "without" {
				f.cutPower()
			}
			f.put("/var/lib/persist/key", "stale")
			f.put(key1, "")
			f.host.Run("mount --bind /var/lib/persist/key " + key1)
			changed := file(Write, key1, "fresh")
			changed.Mode = 0o440

			f.reject(filesJob(changed))
			f.want("cat "+key1+"; stat -c ' %a' "+key1, "stale 400")
			// The mount's source is the same file, and so is not removed.
			f.keep(filesJob(changed, removal("/var/lib/persist/key")))
			f.wantCopies("fresh", key1+" /var/lib/persist/key")

			f.host.Run("mount -o remount,bind,ro " + key1)
			report := f.wantRestored(f.start(f.switchJob(file(Write, key1, "later"))).Report, CauseFiles)
			wantLine(f, report.Output, key1+" can be neither replaced nor written to")
			f.want("grep -c "+f.new+" /var/log/switch.log || true", "0")
		})
	}
	s.each(t, "a link into persistent storage is followed", func(f *fixture) {
		f.host.Run("mkdir /var/lib/app; ln -s /var/lib/persist" + key1 + " " + key1)
		f.keep(filesJob(file(Write, key1, "fresh")))
		f.wantCopies("fresh", "/var/lib/persist"+key1)
		f.want("cat "+key1, "fresh")
	})
	s.each(t, "respelt, swapped and doubled", func(f *fixture) {
		f.bothKeys()
		f.host.Run("ln -s app /var/lib/alias")
		f.keep(filesJob(file(Keep, "/var/lib/alias/key2", "same"), removal(key2)))
		f.keep(filesJob(file(Write, "/var/lib/alias/key1", "fresh"), removal(key1)))
		f.keep(filesJob(file(Write, key1, "same"), file(Write, key2, "fresh")))
		f.wantCopies("fresh", key2)

		report := f.start(filesJob(file(Write, key1, "one"), file(Write, "/var/lib/alias/key1", "two"))).Report
		wantLine(f, f.wantRestored(report, CauseFiles).Output, "lead to the same file")
		f.wantCopies("same", key1)
	})
	s.each(t, "a file becomes a folder, and back", func(f *fixture) {
		const name, inner = "/var/lib/app/tls", "/var/lib/app/tls/deep/key"
		f.put(name, "flat")
		deeper := filesJob(file(Write, inner, "deep"), removal(name))
		f.reject(deeper)
		f.wantCopies("flat", name)
		f.keep(deeper)
		f.wantCopies("flat", "")

		flatter := filesJob(file(Write, name, "flat"), removal(inner))
		f.reject(flatter)
		f.wantCopies("deep", inner)
		f.put(name+"/.foreign", "precious")
		wantLine(f, f.wantRestored(f.start(flatter).Report, CauseFiles).Output, name+" is a folder")
		f.host.Run("rm " + name + "/.foreign")
		if notes := f.keep(flatter).Notes; len(notes) > 0 {
			f.Errorf("notes = %q", notes)
		}
		f.wantCopies("deep", "")
	})
	s.each(t, "a disk without room for a file is named", func(f *fixture) {
		f.host.Run("mkdir /var/lib/app; mount -t tmpfs -o size=1m tmpfs /var/lib/app")
		report := f.wantRestored(f.start(filesJob(file(Write, key1, strings.Repeat("x", 2<<20)))).Report, CauseFiles)
		if !slices.Contains(report.Disks, Disk{Mount: "/var/lib/app", Free: 1 << 20}) {
			f.Errorf("disks = %+v", report.Disks)
		}
	})
	s.each(t, "new folders in a home are its user's", func(f *fixture) {
		testhost.NeedSeveralUsers(f)
		owned := func(user string) File {
			secret := file(Write, "/var/lib/"+user+"/.config/tool/token", "fresh")
			secret.Owner, secret.Group = user, user
			return secret
		}
		const add = `add() { echo $1:x:$2:$2::/var/lib/$1:/bin/sh >>/etc/passwd; echo $1:x:$2: >>/etc/group; }; `
		f.host.Run(add + "add early 1500; install -d -o 1500 -g 1500 /var/lib/early")
		f.reject(filesJob(owned("early")))
		f.want("ls -A /var/lib/early", "")

		f.on("new-activate", add+"add late 1501")
		f.keep(f.switchJob(owned("early"), owned("late"), file(Write, "/var/lib/service/key", "fresh")))
		f.want("cd /var/lib; stat -c %U early/.config early/.config/tool late late/.config/tool service .",
			"early early late late root root")

		closed := owned("early")
		closed.Path = "/root/.ssh/token"
		notes := f.keep(filesJob(owned("late"), closed)).Notes
		if len(notes) != 1 || !strings.Contains(notes[0], "early owns /root/.ssh/token") {
			f.Errorf("notes = %q", notes)
		}
	})
}

func TestAfterAPowerCutTheSystemHasItsOwnSecrets(t *testing.T) {
	s := plainSystems(t)
	// The next job only tidies up.
	tidy := func(f *fixture) {
		f.Helper()
		if !f.status().Interrupted {
			f.Error("the host does not say that a job was interrupted")
		}
		f.wantEnd(f.start(filesJob()).Report, Stale, "")
	}
	cutInBootLoader := func(f *fixture, hook string) {
		f.on("new-boot", hook+gate)
		job := f.trial(f.switchJob(append(f.bothKeys(), removal("/var/lib/app/gone"))...))
		go func() { _, _ = job.session.Decide(f.Context(), Confirm, watch) }()
		f.await("test -e /var/log/reached")
		f.cutPower()
	}
	s.each(t, "on trial", func(f *fixture) {
		f.put("/var/lib/app/gone", "needed")
		job := f.trial(f.switchJob(append(f.bothKeys(), removal("/var/lib/app/gone"))...))
		f.want("cat /var/lib/app/*", "freshsame")
		f.cutPower()
		f.wantOn(f.old)
		f.want("cat /var/lib/app/*", "neededstalesame")
		report, err := Follow(f.Context(), f.conn, job.id, Undecided, watch)
		testenv.Must(f, err)
		f.wantEnd(report, Unstarted, "")
		tidy(f)
		f.wantCopies("fresh", "")
	})
	s.each(t, "on trial, after another file was put back", func(f *fixture) {
		f.put("/var/lib/vpn/key", "needed")
		f.on("new-activate", "rm "+key2)
		f.trial(f.switchJob(append(f.bothKeys(), removal("/var/lib/vpn/key"))...))
		f.cutPower()
		f.want("cat /var/lib/vpn/key /var/lib/app/*", "neededstalesame")
	})
	s.each(t, "before the boot entry is written", func(f *fixture) {
		cutInBootLoader(f, "")
		f.wantOn(f.old)
		f.want("cat "+key1, "stale")
		tidy(f)
		f.wantCopies("fresh", "")
	})
	s.each(t, "just after it, the next job finishes the commit", func(f *fixture) {
		cutInBootLoader(f, "ln -sfn $system /boot/default; ")
		tidy(f)
		f.wantOn(f.new)
		f.wantCopies("fresh", key1)
	})
}

func TestAJobWhoseContentCannotBeReadStartsNothing(t *testing.T) {
	plainSystems(t).each(t, "sources", func(f *fixture) {
		broken := errors.New("the disk broke")
		for content, want := range map[string]error{"": broken, "other": ErrContentChanged, "fre": ErrContentChanged} {
			secret := file(Write, key2, "fresh")
			secret.Open = func() (io.ReadCloser, error) {
				if content == "" {
					return nil, broken
				}
				return io.NopCloser(strings.NewReader(content)), nil
			}
			_, err := f.tryStart(filesJob(file(Write, key1, strings.Repeat("x", 1<<20)), secret))
			if unreadable, ok := errors.AsType[*ContentError](err); !ok || unreadable.Path != key2 || !errors.Is(err, want) {
				f.Errorf("error = %v, want %v", err, want)
			}
		}
		f.await(`test -z "$(ls -A /run/cloudless/jobs)" && test ! -e /var/lib/app`)
	})
}
