// Package machines tests the sandbox's virtual machines through its API and its command. The guest is a real kernel
// with BusyBox, which boots from its disk in seconds. It reads the cloud-init seed but has no cloud-init; the tests
// with a stock image are in package vm. The tests need Linux on x86-64.
// They have the build tag "vm", and `make test-machines` runs them.
package machines
