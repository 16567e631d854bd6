#!/usr/bin/env bash
# Makes the rig's parts in /out, and the stock image's disk as /stock.raw. build.sh runs it as root of a user
# namespace, in a chroot of the unpacked packages. No package's own set-up script has run, so it does what is needed
# of their work. Whatever is left out here is left out because software emulation makes every step of a boot slow.
set -euo pipefail
shopt -s extglob
# shellcheck source=scripts/vm-rig/disk-functions.sh
. /rig/disk-functions.sh

kernel_version=$(basename /usr/lib/modules/*)
kernel=/boot/vmlinuz-$kernel_version
kernel_parameters='console=ttyS0 earlyprintk=ttyS0 quiet systemd.show_status=true'
# These spare the emulator: a second CPU, fresh addresses and wide registers cost it more than they give.
kernel_parameters+=' nr_cpus=1 nokaslr norandmaps noxsave mitigations=off cryptomgr.notests no_timer_check'
# So do security modules, the guards between kernel and user memory, and many udev workers for one CPU.
kernel_parameters+=' lsm=capability audit=0 init_on_alloc=0 clearcpuid=smap,smep,pku udev.children_max=2'

# Patterns of package names. Libraries that a program links to need no mention.
common_packages=(
  base-files bash bsdutils coreutils dash 'dbus*' diffutils dosfstools e2fsprogs fdisk findutils grep gzip hostname
  iproute2 kmod libc-bin libkmod2 libsystemd-shared mawk mount netbase openssh-server openssh-sftp-server procps sed
  systemd systemd-sysv tar udev util-linux zstd
)
stock_packages=(
  cloud-init cpio curl dhcpcd-base 'libpam-modules*' 'libpython3*' login.defs netcat-openbsd 'netplan*' openssh-client
  passwd 'python3*' sudo
)
modules=(
  autofs4 button efivarfs evdev isofs nls_ascii nls_cp437 nls_utf8 softdog vfat virtio_blk virtio_net virtio-rng
)

# Usage: copy_files ROOT <PATHS
copy_files() { cpio --pass-through --make-directories --unconditional --quiet "$@"; }

# Usage: libraries_of <PATHS
# Prints the shared libraries that any of the files needs. ldd fails on those that are not programs.
libraries_of() {
  { xargs -d '\n' ldd 2>/dev/null || true; } | sed -nE 's|^\t(.* => )?(/usr)?(/lib[^ ]*) \(0x.*|/usr\3|p' | sort -u
}

# Usage: add_packages ROOT PATTERN...
add_packages() {
  local root=$1 pattern
  shift
  for pattern; do
    # shellcheck disable=SC2086 # a pattern
    cat /contents/$pattern
  done | sed 's|^\.||' | grep -E '^/(etc|usr|var)/' >/tmp/files
  copy_files "$root" </tmp/files
  grep -E '/s?bin/.|\.so(\.|$)|/usr/lib(exec)?/(openssh|systemd|udev|netplan)/[^/.]+$' /tmp/files | libraries_of |
    copy_files --dereference "$root"
}

# Usage: add_modules ROOT MODULE...
# The modules are stored uncompressed, which is how an emulated machine loads them soonest.
add_modules() {
  local root=$1 folder=/usr/lib/modules/$kernel_version
  shift
  {
    modprobe --set-version "$kernel_version" --show-depends --all "$@" | sed -nE 's|^insmod (/usr)?([^ ]*).*|/usr\2|p'
    printf '%s\n' "$folder"/modules.{builtin,builtin.modinfo,order}
  } | sort -u | copy_files "$root"
  find "$root$folder" -name '*.xz' -exec unxz {} +
  ln -sfn usr/lib "$root/lib"
  depmod --basedir "$root" "$kernel_version"
}

# Usage: archive ROOT >INITRD
archive() { (cd "$1" && find . | cpio --create --format=newc --quiet) | zstd --quiet -T0; }

# Makes /common, the root file system that the three stand-ins start from.
make_common() {
  mkdir -p /common/{dev,proc,sys,run,mnt,boot,home,tmp,root}
  chmod 1777 /common/tmp
  chmod 700 /common/root
  cp -P /bin /sbin /lib /lib64 /common
  add_packages /common "${common_packages[@]}"
  printf '%s\n' /usr/bin/ssh-keygen /usr/lib/x86_64-linux-gnu/libnss_dns.so.2 | copy_files /common
  ln -s mawk /common/usr/bin/awk
  rmdir /common/var/run
  ln -s ../run /common/var/run

  local systemd=/common/usr/lib/systemd
  rm -r /common/usr/lib/udev/hwdb.d /common/etc/{ssh/moduli,pam.d} "$systemd"/catalog
  rm "$systemd"/system-generators/!(systemd-fstab-generator|systemd-debug-generator)
  rm "$systemd"/network/!(99-default.link)
  rm "$systemd"/system/{ssh*.service,ssh*.socket,tmp.mount,modprobe@.service}
  rm "$systemd"/system/systemd-{networkd-persistent-storage,remount-fs,udev-load-credentials}.service
  rm "$systemd"/system/{local-fs,multi-user,timers}.target.wants/!(dbus.service|systemd-logind.service)
  rm "$systemd"/system/sockets.target.wants/!(dbus.socket|systemd-journald*|systemd-udevd*)
  rm "$systemd"/system/sysinit.target.wants/!(systemd-journald.service|systemd-tmpfiles-setup.service|systemd-udev*)
  rm /common/usr/lib/tmpfiles.d/!(dbus.conf|systemd-network.conf|tmp.conf|var.conf)
  rm /common/usr/lib/udev/rules.d/!(60-input-id|60-persistent-storage|70-power-switch|75-net-*|80-@(drivers|net-*)|99-*).rules
  # Compiling a unit's seccomp filters takes an emulated machine about a second.
  sed -i -E '/^(SystemCall|Restrict|Protect|MemoryDeny|LockPersonality|Private|IPAddressDeny)/d' \
    "$systemd"/system/systemd-{journald,logind,networkd,udevd}.service
  cp -R /rig/common/. /common
  enable /common multi-user.target sshd.service systemd-networkd.service

  cp /usr/share/libc-bin/nsswitch.conf /common/etc
  systemd-sysusers --root=/common 2>/dev/null
  # sshd refuses even a key where the password is locked with "!".
  sed -i 's|^root:[^:]*|root:*|' /common/etc/shadow
  sed -i 's|^\(root:.*:\).*|\1/bin/bash|' /common/etc/passwd
  # Without this file, systemd would take the first boot as its cue to enable every unit.
  : >/common/etc/machine-id
}

# Usage: enable ROOT TARGET UNIT...
enable() {
  local wants=$1/usr/lib/systemd/system/$2.wants unit
  shift 2
  mkdir -p "$wants"
  for unit; do ln -s "../$unit" "$wants"; done
}

# Makes the initrd of the stock image and of the systems.
make_initrd() {
  install -D /usr/bin/busybox /initrd/bin/busybox
  install /rig/initrd-init.sh /initrd/init
  add_modules /initrd virtio_blk
  archive /initrd >/out/initrd
}

# Makes a disk with the partitions of Ubuntu's cloud image, which boots by BIOS and by EFI.
make_stock_disk() {
  local grub_modules=(part_gpt ext2 linux normal serial)
  truncate --size 2G /stock.raw
  sfdisk --quiet /stock.raw <<TABLE
label: gpt
/stock.raw14: start=1MiB, size=1MiB, type=21686148-6449-6E6F-744E-656564454649
/stock.raw15: start=2MiB, size=14MiB, type=uefi
/stock.raw1: start=16MiB, size=2000MiB, type=linux
TABLE
  mke2fs -q -t ext4 -L cloudimg-rootfs -E offset=$((16 * mib)) -d /stock /stock.raw 2000M

  mkdir -p /esp/EFI/BOOT
  grub-mkimage --format x86_64-efi --prefix '(,gpt1)/boot/grub' --output /esp/EFI/BOOT/BOOTX64.EFI "${grub_modules[@]}"
  mkfs.vfat -C -n UEFI /esp.raw $((14 * 1024)) >/dev/null
  mcopy -s -i /esp.raw /esp/EFI ::
  write_at /stock.raw $((2 * mib)) </esp.raw

  grub-mkimage --format i386-pc --prefix '(,gpt1)/boot/grub' --output /core.img biosdisk "${grub_modules[@]}"
  embed_grub /stock.raw /core.img
}

make_stock() {
  cp -a /common /stock
  add_packages /stock "${stock_packages[@]}"
  add_modules /stock "${modules[@]}"
  ln -s nc.openbsd /stock/usr/bin/nc
  rm -r /stock/etc/pam.d /stock/usr/lib/systemd/system-generators/cloud-init-generator
  # cloud-init checks its configuration against a schema only where it finds this library, which is slow to load.
  rm -r /stock/usr/lib/python3/dist-packages/jsonschema
  # cloud-init does not start without a certificate authority, and parses every one that there is.
  install -D -m 644 /usr/share/ca-certificates/mozilla/ISRG_Root_X1.crt /stock/etc/ssl/certs/ca-certificates.crt
  cp -R --remove-destination /rig/stock/. /stock
  enable /stock multi-user.target cloud-init.target
  enable /stock cloud-init.target cloud-init-{main,local,network}.service cloud-{config,final}.service
  python3 -m compileall -q -j 0 -s /stock -p / --invalidation-mode unchecked-hash /stock/usr/lib/python3*
  ldconfig -r /stock

  cp "$kernel" /stock/boot/vmlinuz
  cp /out/initrd /stock/boot/initrd.img
  sed -i "s|@parameters@|$kernel_parameters|" /stock/boot/grub/grub.cfg
  make_stock_disk
}

# Usage: add_portable FOLDER PROGRAM
# The real installer brings static programs. Debian's are not, so each gets its libraries and a script that uses them.
add_portable() {
  local program
  program=$(command -v "$2")
  mkdir -p "$1/lib"
  echo "$program" | libraries_of | xargs cp --target-directory "$1/lib" "$program"
  cp /rig/kexec/portable.sh "$1/$2"
}

make_installer() {
  cp -a /common /installer
  add_packages /installer nix-bin
  add_modules /installer "${modules[@]}"
  cp -R --remove-destination /rig/nix/. /rig/installer/. /installer
  ldconfig -r /installer

  mkdir /kexec
  archive /installer >/kexec/initrd
  cp "$kernel" /kexec/bzImage
  sed "s|@parameters@|$kernel_parameters|" /rig/kexec/run.sh >/kexec/run
  chmod +x /kexec/run
  add_portable /kexec kexec
  add_portable /kexec ip
  tar --create --directory / kexec | gzip --fast >/out/installer.tar.gz
}

# Makes the files from which system/default.nix builds systems.
make_system_parts() {
  cp -a /common /system
  add_packages /system age jq mtools nix-bin grub-common grub2-common grub-pc-bin grub-efi-amd64-bin 'systemd-boot-*'
  # mtools converts file names to this code page.
  printf '%s\n' /usr/lib/x86_64-linux-gnu/gconv/{IBM850.so,gconv-modules.cache} | copy_files /system
  rm /system/usr/bin/age-keygen /system/usr/bin/grub-!(editenv|mkimage) /system/usr/sbin/grub-!(install)
  rm -r /system/usr/share/grub
  cp -R /rig/nix/. /system
  ldconfig -r /system
  ln -s /run/booted-system/kernel-modules/lib/modules /system/usr/lib/modules
  mv /system/usr /out/programs
  mkdir /out/etc
  (cd /system/etc && cp -R --parents -t /out/etc group ld.so.cache mke2fs.conf nix nsswitch.conf passwd shadow ssh/sshd_config)

  add_modules /modules "${modules[@]}"
  mv /modules/usr /out/kernel-modules
  install -D -m 644 "$kernel" /out/kernel/bzImage
  jq --null-input --arg linux "${kernel_version%%[+-]*}" \
    --arg systemd "$(systemctl --version | sed -nE '1s/.*\(([0-9.]+).*/\1/p')" \
    --arg grub "$(grub-mkimage --version | sed -E 's/.* ([0-9.]+).*/\1/')" '$ARGS.named' >/out/versions.json
  printf '%s' "$kernel_parameters" >/out/kernel-params
  install -D /usr/bin/busybox /out/busybox/busybox
}

# Makes a key, and a secret that is encrypted for it, for the systems whose activation needs one.
make_secret() {
  mkdir /out/secret
  age-keygen --output /out/secret/age.key 2>/dev/null
  echo 'the decrypted token' | age --encrypt --identity /out/secret/age.key --output /out/secret/token.age
}

mkdir /out
ldconfig
depmod "$kernel_version"
make_common
make_initrd
make_stock
make_installer
make_system_parts
make_secret
