package deploy

import (
	"strings"
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy/hostjob"
)

// These tests stop a trial boot while it is being armed, since a guest has no boot loader.
// provider/test/vm has the rest.

// keepTrialSystem is a boot loader's installer that notes the trial's system. It writes no entry, so arming fails.
const keepTrialSystem = `trial=/nix/var/nix/profiles/system-profiles/cloudless_trial
	if [ -e $trial ]; then readlink -f $trial >/var/log/trial-system; fi`

// trialSystem returns the folder that a host would boot on trial for a system with a systemd initrd and a new secret.
func trialSystem(t *testing.T) (*fixture, string) {
	t.Helper()
	f := newBootedFixture(t, withSystemd("257", system{OnBootloader: keepTrialSystem}))
	f.giveGrub("save_env next_entry", "ext4 254:1")
	next := withSystemd("257", system{Kernel: "7.0", KernelParams: strings.Repeat("x", 750)})
	next.Files["boot.json"] = "{}"
	next.Files["init"] = "ELF"
	next.Files["prepare-root"] = "#!/bin/sh\n"
	request := f.build(next)
	request.Reboot = RebootIfNeeded
	request.Files = []File{secret("token", "new")}
	f.rollBack(request, hostjob.CauseTrialEntry)
	return f, f.host.Run("cat /var/log/trial-system")
}

// The initrd has the root at /sysroot, where a link into /nix/store leads nowhere.
func TestTrialSystemHoldsWhatTheInitrdReadsAsPlainFiles(t *testing.T) {
	f, folder := trialSystem(t)
	const kinds = `cd "$1" && stat -c %F nixos-version boot.json init prepare-root | sort -u`
	wantEqual(t, "the kinds of file", f.host.Run(kinds, folder), "regular file")
}

func TestTrialParametersFitTheCommandLine(t *testing.T) {
	// These are as long as a boot loader makes them for a host with a long name.
	const fromLoader = "BOOT_IMAGE=(hd0,gpt3)/nix/store/00000000000000000000000000000000-linux-6.18.100/bzImage " +
		"init=/nix/store/00000000000000000000000000000000-nixos-system-a-host-with-a-long-name-26.11.20261201.0000000/init "
	f, folder := trialSystem(t)
	if line := fromLoader + f.host.Read(folder+"/kernel-params"); len(line) >= 2048 {
		t.Errorf("the command line has %d bytes: %s", len(line), line)
	}
}

// listNewestGeneration is the installer of systemd-boot with configurationLimit = 1.
const listNewestGeneration = `mkdir -p /boot/loader/entries
	newest=$(ls -d /nix/var/nix/profiles/system-*-link | sort | tail -n 1)
	echo "options init=$(readlink -f $newest)/init quiet" >/boot/loader/entries/nixos-newest.conf
	if [ -e /nix/var/nix/profiles/system-profiles/cloudless_trial ]; then
		cp /boot/loader/entries/nixos-newest.conf /var/log/entry-during-trial
	fi`

func TestFallbackBeyondTheConfigurationLimitGetsAnEntry(t *testing.T) {
	withSystemdBoot := func(spec system) system {
		spec = withSystemd("257", spec)
		spec.BootLoader = "systemd-boot"
		spec.OnBootloader = listNewestGeneration
		return spec
	}
	f := newBootedFixture(t, withSystemdBoot(system{}))
	f.host.Run(`mkdir -p /sys/firmware/efi/efivars
		touch /sys/firmware/efi/efivars/LoaderInfo-4a67b082-0a4c-41cf-b6c7-440b29bb8c4f`)
	f.replace("bootctl", "echo /boot")
	request := f.build(withSystemdBoot(system{Kernel: "7.0"}))
	f.deploy(request)
	generations := f.generations()

	request.Reboot = RebootIfNeeded
	f.fail(request, hostjob.CauseTrialEntry)
	wantText(t, f.host.Read("/var/log/entry-during-trial"), "init="+f.old+"/init")
	wantEqual(t, "generations after arming has failed", f.generations(), generations)
	f.wantOn(string(request.System))
}

// activateWithoutDev is a boot loader's installer that starts the trial's activation as NixOS's systemd initrd would
// with a root in memory. It notes the secret on the disk afterwards, which is what the fallback would find.
const activateWithoutDev = `trial=/nix/var/nix/profiles/system-profiles/cloudless_trial
	if [ -e $trial ]; then
		mkdir -p /sysroot
		unshare -m sh -ec 'mount -t tmpfs tmpfs /sysroot
			for folder in /*/; do
				case $folder in /dev/ | /sysroot/) continue ;; esac
				mkdir /sysroot$folder
				mount -o rbind $folder /sysroot$folder
			done
			# A stand-in system has no programs at its top.
			wrapped=$(readlink -f /nix/var/nix/gcroots/cloudless/trial/system)/prepare-root
			cp $wrapped /sysroot/program
			chmod +x /sysroot/program
			mount --bind /sysroot/program /sysroot$wrapped
			chroot /sysroot "$0"/prepare-root' $trial >/var/log/activation-saw 2>&1
		cat ` + SecretsDir + `/token >/var/log/on-disk
	fi`

func TestActivationWithoutDevSeesTheNewSecretAndTheDiskKeepsTheOld(t *testing.T) {
	old := withSystemd("257", system{OnBootloader: activateWithoutDev})
	f := newBootedFixture(t, old)
	f.giveGrub("save_env next_entry", "ext4 254:1")
	request := f.build(old)
	request.Files = []File{secret("token", "old")}
	f.deploy(request)
	f.old = string(request.System)

	next := withSystemd("257", system{Kernel: "7.0"})
	next.Files["prepare-root"] = "#!/bin/sh\nread -r token <" + SecretsDir + "/token; echo $token /dev/*\n"
	request = f.build(next)
	request.Reboot = RebootIfNeeded
	request.Files = []File{secret("token", "new")}
	f.rollBack(request, hostjob.CauseTrialEntry)
	wantEqual(t, "what activation saw", f.host.Run("cat /var/log/activation-saw"), "new /dev/*")
	wantEqual(t, "the secret on the disk", f.host.Run("cat /var/log/on-disk"), "old")
}
