// Package systemd tests deploys to a host whose first process is a real systemd, as on NixOS.
// The host is a systemd-nspawn container made of this machine's read-only /usr, so the tests
// need root on a Linux distribution that keeps systemd, D-Bus, OpenSSH and Nix there.
// Its systems are stand-ins whose switch drives systemctl in the order in which NixOS's does.
package systemd
