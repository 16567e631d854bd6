package main

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

func run(args []string) error {
	var s settings
	command, err := parseFlags(args, s.define)
	if err != nil {
		return err
	}
	if len(command) == 0 {
		return usageError("run needs a command, as in: cloudless-sandbox run -- terraform apply")
	}
	signals := catchSignals()
	srv, err := start(s, signals)
	if err != nil {
		return err
	}
	defer srv.stop()
	if len(signals) > 0 {
		return killedBy((<-signals).(syscall.Signal))
	}

	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.Env = append(os.Environ(), srv.env...)
	return supervise(cmd, signals)
}

// supervise runs cmd, passes each signal on to it exactly once, and ends as a shell would report it.
// Once matters: Terraform stops gracefully at the first interrupt, and loses state at the second.
func supervise(cmd *exec.Cmd, signals <-chan os.Signal) error {
	// With a terminal the command shares our process group, so that it can read from it and be suspended.
	// Without one it gets its own, so that a signal sent to our whole group does not reach it twice.
	terminal, err := os.Open("/dev/tty")
	ownGroup := err != nil
	if !ownGroup {
		defer terminal.Close()
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: ownGroup}

	if err := cmd.Start(); errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return exitError{127, err}
	} else if err != nil {
		return exitError{126, err}
	}
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()

	signalled := false
	for {
		select {
		case err := <-ended:
			if signalled && ownGroup {
				// The signal may have been meant for our whole group, so the command's children must not outlive it.
				_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM)
			}
			return exitAs(err)
		case sig := <-signals:
			signalled = true
			fromKeyboard := sig == syscall.SIGINT || sig == syscall.SIGQUIT
			// Sending fails only when the command has just ended.
			switch {
			case fromKeyboard && ownGroup:
				_ = syscall.Kill(-cmd.Process.Pid, sig.(syscall.Signal))
			case !fromKeyboard || !inForeground(terminal):
				_ = cmd.Process.Signal(sig)
			}
		}
	}
}

// inForeground reports whether the terminal sends Ctrl-C to our process group, and so to the command as well.
func inForeground(terminal *os.File) bool {
	group, err := unix.IoctlGetInt(int(terminal.Fd()), unix.TIOCGPGRP)
	return err == nil && group == syscall.Getpgrp()
}

func exitAs(err error) error {
	var exit *exec.ExitError
	if !errors.As(err, &exit) {
		return err
	}
	if status := exit.Sys().(syscall.WaitStatus); status.Signaled() {
		return killedBy(status.Signal())
	}
	return exitError{code: exit.ExitCode()}
}

func killedBy(sig syscall.Signal) error { return exitError{code: 128 + int(sig)} }
