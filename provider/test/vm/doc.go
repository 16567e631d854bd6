// Package vm takes a machine that really boots through a server's life: the sandbox runs it in QEMU, and the CLI
// installs over its stock image and deploys to it. The image, the installer and the systems are the stand-ins of
// scripts/vm-rig. A run takes minutes, so the tests have the build tag "vm", and `make test-vm` runs them.
package vm
