package deploy

import (
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy/hostjob"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

// prospects returns what the host says about a trial boot of a system, which it is given first.
func (f *fixture) prospects(t *testing.T, request deployCall) *Status {
	t.Helper()
	request.Reboot = RebootIfNeeded
	host, err := request.open(t.Context())
	testenv.Must(t, err)
	defer host.Close()
	status, err := host.Stage(t.Context(), request.Request)
	testenv.Must(t, err)
	return status
}

// withSystemd returns a system for GRUB whose systemctl reports a version.
func withSystemd(version string, spec system) system {
	spec.BootLoader = "grub"
	spec.Files = map[string]string{"systemd/bin/systemctl": "#!/bin/sh\necho 'systemd " + version + " (x)'\n"}
	return spec
}

// giveGrub makes a guest look as if GRUB had booted it. A guest has no disk, so findmnt is replaced.
func (f *fixture) giveGrub(menu, fileSystem string) {
	f.host.Run(`mkdir -p /boot/grub && printf '%s\n' "$1" >/boot/grub/grub.cfg`, menu)
	f.replace("findmnt", "echo '"+fileSystem+"'")
}

func TestHostNamesWhatRulesATrialBootOut(t *testing.T) {
	const bootsOnce, partition = "  save_env next_entry", "ext4 254:1"
	f := newBootedFixture(t, withSystemd("257", system{}))
	f.useTools()
	f.host.Run("mkdir -p /sys/dev/block/253:0/dm /sys/dev/block/9:0/md")
	next := f.build(withSystemd("256", system{Kernel: "7.0"}))
	otherLoader := f.build(system{BootLoader: "systemd-boot"})
	oldSystemd := f.build(withSystemd("255", system{}))
	wordy := f.build(withSystemd("256", system{KernelParams: strings.Repeat("quiet ", 200)}))
	for name, test := range map[string]struct {
		menu, fileSystem string
		request          deployCall
		want             hostjob.Obstacle
	}{
		"nothing":           {bootsOnce, partition, next, ""},
		"another menu":      {"set default=0", partition, next, hostjob.ObstacleGrubMenu},
		"a saved default":   {bootsOnce + "\n  savedefault", partition, next, hostjob.ObstacleGrubMenu},
		"a password":        {`set superusers="root"` + "\n" + bootsOnce, partition, next, hostjob.ObstacleGrubMenu},
		"Btrfs":             {bootsOnce, "btrfs 0:31", next, hostjob.ObstacleGrubCannotWrite},
		"LVM":               {bootsOnce, "ext4 253:0", next, hostjob.ObstacleGrubCannotWrite},
		"RAID":              {bootsOnce, "xfs 9:0", next, hostjob.ObstacleGrubCannotWrite},
		"a new boot loader": {bootsOnce, partition, otherLoader, hostjob.ObstacleLoaderChanges},
		"an old systemd":    {bootsOnce, partition, oldSystemd, hostjob.ObstacleOldSystemd},
		"the only system":   {bootsOnce, partition, f.request(f.old), hostjob.ObstacleNoFallback},
		"long parameters":   {bootsOnce, partition, wordy, hostjob.ObstacleLongParameters},
	} {
		f.giveGrub(test.menu, test.fileSystem)
		status := f.prospects(t, test.request)
		wantEqual(t, name+": the obstacle", status.Obstacle, test.want)
		wantEqual(t, name+": there is a fallback", status.Fallback != "", test.want == "")
		wantEqual(t, name+": the obstacle has words", obstacles[status.Obstacle] != "", test.want != "")
	}
}

func TestFallbackIsASystemThatIsKnownToBoot(t *testing.T) {
	f := newBootedFixture(t, withSystemd("257", system{}))
	f.useTools()
	f.giveGrub("save_env next_entry", "vfat 254:2")
	next := f.build(withSystemd("257", system{Kernel: "8.0"}))
	wantEqual(t, "a new kernel needs a reboot", f.prospects(t, next).TargetNeedsReboot, true)

	sameKernel := f.build(withSystemd("257", system{Version: "2"}))
	f.deploy(sameKernel)
	wantEqual(t, "the fallback after a switch", f.prospects(t, next).Fallback, string(sameKernel.System))

	f.deploy(f.build(withSystemd("257", system{Kernel: "7.0"})))
	wantEqual(t, "the fallback after a switch to a kernel that never booted", f.prospects(t, next).Fallback, f.old)
}

func TestRebootThatCannotBeATrialGoesAheadWithAWarning(t *testing.T) {
	for loader, want := range map[string]hostjob.Obstacle{
		"limine":       hostjob.ObstacleOtherLoader,
		"systemd-boot": hostjob.ObstacleNoEFIVariables,
	} {
		t.Run(loader, func(t *testing.T) {
			f := newBootedFixture(t, system{BootLoader: loader})
			request := f.build(system{BootLoader: loader, Kernel: "7.0"})
			request.Reboot = RebootIfNeeded
			wantText(t, strings.Join(f.deploy(request).Warnings, "\n"), "no rollback, because "+obstacles[want])
			f.wantOn(string(request.System))
			wantEqual(t, "actions", f.actions(), "init test boot init")
		})
	}
}
