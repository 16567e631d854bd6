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
	discardSignals(syscall.SIGTERM, syscall.SIGHUP)
	parent := os.Getppid()
	go func() {
		for os.Getppid() == parent {
			time.Sleep(parentPollInterval)
		}
		time.Sleep(orphanGrace)
		os.Exit(1)
	}()
}

// discardSignals catches signals rather than ignoring them, since the programs that we start would inherit that.
func discardSignals(signals ...os.Signal) {
	discarded := make(chan os.Signal, 1)
	for _, s := range signals {
		if !signal.Ignored(s) {
			signal.Notify(discarded, s)
		}
	}
}
