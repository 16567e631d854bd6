#!/usr/bin/env bash
# Takes examples/sandbox-vm through a server's life on a QEMU machine of the sandbox, in a temporary folder.
# It boots the stand-ins that vm-rig/build.sh has made.
set -euo pipefail
source=$(cd "$(dirname "$0")/.." && pwd)
rig=$source/.tools/vm-rig

# The script runs twice: once to make the folder and the sandbox, and once inside them.
if [ $# = 0 ]; then
  work=$(mktemp -d)
  trap 'chmod -R u+w "$work" && rm -rf "$work"' EXIT
  cloudless-sandbox run --vm --strict --image "ubuntu-24-04-x64=$rig/stock.qcow2" -- "$BASH" "$0" "$work"
  exit
fi
work=$1
# shellcheck source=scripts/demo-common.sh
. "$source/scripts/demo-common.sh"

# The serial console is all that is left to read of a machine that cannot be reached.
trap '[ $? = 0 ] || cloudless-sandbox console web 2>/dev/null | grep -av "Job .* running" | tail -n 60 >&2' EXIT

# Usage: as USER COMMAND
# The first login records the host key, and every later one fails if the host shows another.
as() {
  ssh -F none -i "$work/id_ed25519" -p "$CLOUDLESS_SSH_PORT" -o BatchMode=yes -o LogLevel=error \
    -o StrictHostKeyChecking=accept-new -o UserKnownHostsFile="$work/known_hosts" \
    -o ConnectTimeout=20 -o ServerAliveInterval=20 "$1@$address" "$2" </dev/null
}

# Usage: await USER COMMAND
await() {
  local deadline=$((SECONDS + 600))
  until as "$@" >"$log" 2>&1; do
    [ $SECONDS -lt $deadline ] || fail "the VM does not answer"
    sleep 2
  done
}

# Usage: tell USER SENTENCE
# The VM's shell expands the sentence.
tell() {
  quietly as "$1" ". /etc/os-release && echo \"$2\""
  say "$(cat "$log")"
}

# Usage: build ATTRIBUTE LINK
build() {
  quietly nix-build "$source/scripts/vm-rig/system" --attr "$1" --out-link "$2" \
    --argstr rig "$rig" --argstr authorizedKey "$(cat "$work/id_ed25519.pub")"
}

isolate
mkdir "$work/server"
cp "$source"/examples/sandbox-vm/*.tf "$work/server"
cd "$work/server"
make_key
export TF_VAR_installer=$rig/installer.tar.gz TF_VAR_system=./result TF_VAR_disk_script=./disk-script

say "The sandbox, a local stand-in for Fluence, listens on $FLUENCE_ENDPOINT. Its VMs boot in QEMU."
say "The image, the installer and the systems are stand-ins made of Debian's kernel, GRUB, systemd and OpenSSH."
build first result
build diskScript disk-script
quietly "$cli" init

say "Renting a stock VM with two interfaces and a data disk: ${cli##*/} apply -target=cloudless_vm.web"
quietly "$cli" apply -auto-approve -target=cloudless_vm.web
address=$("$cli" output -raw address)
say "$(cloudless-sandbox bill | tail -n 1)"
say "The VM boots, and cloud-init gives it its network and our key."
await ubuntu 'test -d /sys/firmware/efi'
# shellcheck disable=SC2016
tell ubuntu '$PRETTY_NAME has booted by EFI, with the addresses $(hostname -I | xargs).'

say "Formatting the data disk and leaving a file on it."
# shellcheck disable=SC2016
quietly as ubuntu 'sudo sh -ec "
  for disk in /dev/vd?; do blkid -p \$disk >/dev/null || mkfs.ext4 -q -L data \$disk; done
  mount LABEL=data /mnt && echo written before the install >/mnt/note && umount /mnt"'

say "Installing version 1 over the stock image: ${cli##*/} apply"
say "That is a kexec into the installer, the disk script, the copy, nixos-install and a reboot through GRUB."
quietly "$cli" apply -auto-approve
# shellcheck disable=SC2016
tell root '$PRETTY_NAME runs from $(findmnt -no SOURCE /), with the host key of the stock image.'
expect_page "version 1"

say "Building and deploying version 2. Only what changed is sent."
build second result
quietly "$cli" apply -auto-approve
expect_page "version 2"

say "Deploying version 3, whose sshd refuses every login."
build lockout result
if "$cli" apply -auto-approve -no-color -var confirm_timeout=15s >"$log" 2>&1; then fail "version 3 was accepted"; fi
grep -q 'rolled back' "$log" || fail "the host did not say that it went back"
say "The apply fails, and the host goes back by itself: $(sed -n 's/^Error: //p' "$log")"
expect_page "version 2"

say "Deploying version 4, whose kernel panics. It needs a reboot, so GRUB boots it once, on trial."
build panic result
if "$cli" apply -auto-approve -no-color >"$log" 2>&1; then fail "version 4 was accepted"; fi
grep -q 'rolled back' "$log" || fail "the host did not say that it went back"
panic=$(cloudless-sandbox console web | grep -ao 'Kernel panic[[:print:]]*') || fail "the console shows no panic"
say "The console says: $panic"
say "The host restarts into GRUB's default by itself, and the apply fails: $(sed -n 's/^Error: //p' "$log")"
expect_page "version 2"

quietly as root 'mkdir -p /mnt && mount -o ro LABEL=data /mnt && grep "before the install" /mnt/note'
say "The file on the data disk still says: $(cat "$log")"

build second result
quietly "$cli" plan -detailed-exitcode -no-color
say "With version 2 in the configuration again, the plan is empty: $(grep '^No changes' "$log")"

destroy
