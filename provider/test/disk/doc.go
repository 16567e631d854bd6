// Package disk tests the scripts that choose, erase and lay out a boot disk, and those that format data disks.
// They run only inside QEMU, on disks that are files, with a real kernel and the real partitioning tools.
// The tests need Linux on x86-64. They have the build tag "vm", and `make test-machines` runs them.
package disk
