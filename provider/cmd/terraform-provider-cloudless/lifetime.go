package main

import (
	"os"
	"os/signal"
	"syscall"
	"time"
)

const (
	parentPollInterval = 100 * time.Millisecond
	// orphanGrace lets the operations, which the lost connection has cancelled, stop the programs that they run.
	orphanGrace = 200 * time.Millisecond
)

// liveAsLongAsTheCLI leaves it to the CLI to end this process.
//
// `timeout` and CI runners send SIGTERM to the whole process group. The CLI then asks the provider to stop, and waits
// for the results so that it can save them, as it does for the SIGINT that the plugin library ignores.
// If the CLI itself is gone, as after SIGHUP, nobody can save anything, and the next run must find no lock held.
func liveAsLongAsTheCLI() {
	// The signals are caught and not ignored, since the programs that the provider starts would inherit that.
	discarded := make(chan os.Signal, 1)
	for _, s := range []os.Signal{syscall.SIGTERM, syscall.SIGHUP} {
		if !signal.Ignored(s) {
			signal.Notify(discarded, s)
		}
	}
	parent := os.Getppid()
	go func() {
		for os.Getppid() == parent {
			time.Sleep(parentPollInterval)
		}
		time.Sleep(orphanGrace)
		os.Exit(1)
	}()
}
