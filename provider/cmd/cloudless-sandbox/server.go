package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox/machine"
)

// A server is a sandbox that is listening.
type server struct {
	sandbox *sandbox.Sandbox
	http    *http.Server
	// env holds the NAME=value pairs that point the provider at it.
	env []string
}

// start returns a listening sandbox. A signal ends its preparations, of which unpacking an image can take minutes.
func start(s settings, signals <-chan os.Signal) (*server, error) {
	address, err := loopbackAddress(s.listen)
	if err := cmp.Or(err, s.check()); err != nil {
		return nil, err
	}
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(address))
	if err != nil {
		return nil, fmt.Errorf("%w; choose another port with --listen, or 0 for a free one", err)
	}

	log := slog.New(slog.NewTextHandler(os.Stderr, nil))
	options := sandbox.Options{Strict: s.strict, LaterAPI: s.laterAPI, BootTime: s.bootTime, Log: log}
	switch {
	case s.vm:
		s.machines.Accel = os.Getenv(machine.AccelVariable)
		s.machines.Log = log
		ctx, cancel := signal.NotifyContext(context.Background(), endingSignals()...)
		defer cancel()
		options.Guests, err = sandbox.NewMachines(ctx, s.machines)
		if err != nil && ctx.Err() != nil {
			return nil, killedBy((<-signals).(syscall.Signal))
		}
		if err != nil {
			return nil, err
		}
	case !s.noGuests:
		if options.Guests, err = sandbox.NewGuests(); err != nil {
			say("only the API runs, and VMs will not answer SSH: %v", err)
		}
	}
	// Without guests a deployment must still not try port 22, where a loopback address leads to this machine's sshd.
	sshPort := listener.Addr().(*net.TCPAddr).Port
	if options.Guests != nil {
		sshPort = options.Guests.Port()
	}

	srv := &server{sandbox: sandbox.New(options), env: []string{
		"FLUENCE_ENDPOINT=http://" + listener.Addr().String(),
		"FLUENCE_API_KEY=sandbox",
		"CLOUDLESS_SSH_PORT=" + strconv.Itoa(sshPort),
	}}
	srv.http = &http.Server{Handler: withConsole(srv.sandbox), ReadHeaderTimeout: time.Minute}
	go func() {
		if err := srv.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			say("the API stopped: %v", err)
		}
	}()
	return srv, nil
}

func (s *server) stop() {
	if err := errors.Join(s.http.Close(), s.sandbox.Close()); err != nil {
		say("cleaning up: %v", err)
	}
}

// endingSignals lists the signals that would end the program. Under nohup a hang-up stays ignored.
func endingSignals() []os.Signal {
	signals := []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT}
	if !signal.Ignored(syscall.SIGHUP) {
		signals = append(signals, syscall.SIGHUP)
	}
	return signals
}

// catchSignals keeps signals from ending the program before it has cleaned up.
func catchSignals() <-chan os.Signal {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, endingSignals()...)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	return signals
}

func serve(args []string) error {
	var s settings
	rest, err := parseFlags(args, s.define)
	if err != nil {
		return err
	}
	if len(rest) > 0 {
		return usageError("serve takes no argument, but got %q", rest[0])
	}
	signals := catchSignals()
	srv, err := start(s, signals)
	if err != nil {
		return err
	}
	defer srv.stop()

	say("serving until Ctrl-C, which erases everything. In another shell:")
	for _, pair := range srv.env {
		// The brackets of an IPv6 address are a pattern to a shell.
		if name, value, _ := strings.Cut(pair, "="); strings.Contains(value, "[") {
			pair = name + "='" + value + "'"
		}
		fmt.Println("export", pair)
	}
	<-signals
	return nil
}
