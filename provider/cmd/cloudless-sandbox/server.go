package main

import (
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox"
)

// settings are the flags that run and serve share.
type settings struct {
	listen           string
	bootTime         time.Duration
	noGuests, strict bool
	laterAPI         bool
}

func (s *settings) define(flags *flag.FlagSet) {
	flags.StringVar(&s.listen, "listen", "127.0.0.1:0", "")
	flags.DurationVar(&s.bootTime, "boot-time", 2*time.Second, "")
	flags.BoolVar(&s.noGuests, "no-guests", false, "")
	flags.BoolVar(&s.strict, "strict", false, "")
	flags.BoolVar(&s.laterAPI, "later-api", false, "")
}

// A server is a sandbox that is listening.
type server struct {
	sandbox *sandbox.Sandbox
	http    *http.Server
	// env holds the NAME=value pairs that point the provider at it.
	env []string
}

func loopbackAddress(text string) (netip.AddrPort, error) {
	spelt := text
	if port, ok := strings.CutPrefix(strings.ToLower(text), "localhost:"); ok {
		spelt = "127.0.0.1:" + port
	}
	address, err := netip.ParseAddrPort(spelt)
	if err != nil || !address.Addr().IsLoopback() {
		return address, usageError("--listen %q: the sandbox accepts any key, so it needs a loopback address and a port, such as 127.0.0.1:8080", text)
	}
	return address, nil
}

func start(s settings) (*server, error) {
	address, err := loopbackAddress(s.listen)
	if err != nil {
		return nil, err
	}
	if s.bootTime < 0 {
		return nil, usageError("--boot-time must not be negative")
	}
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(address))
	if err != nil {
		return nil, fmt.Errorf("%w; choose another port with --listen, or 0 for a free one", err)
	}

	options := sandbox.Options{Strict: s.strict, BootTime: s.bootTime, Log: slog.New(slog.NewTextHandler(os.Stderr, nil))}
	options.LaterAPI = s.laterAPI
	if !s.noGuests {
		if options.Guests, err = sandbox.NewGuests(); err != nil {
			say("only the API runs, and VMs will not answer SSH: %v", err)
		}
	}
	// Without guests a deployment must still not try port 22, where a loopback address leads to this machine's own sshd.
	sshPort := listener.Addr().(*net.TCPAddr).Port
	if options.Guests != nil {
		sshPort = options.Guests.Port()
	}

	srv := &server{sandbox: sandbox.New(options), env: []string{
		"FLUENCE_ENDPOINT=http://" + listener.Addr().String(),
		"FLUENCE_API_KEY=sandbox",
		"CLOUDLESS_SSH_PORT=" + strconv.Itoa(sshPort),
	}}
	srv.http = &http.Server{Handler: srv.sandbox, ReadHeaderTimeout: time.Minute}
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

// catchSignals keeps the signals that would end the program from skipping its clean-up.
func catchSignals() <-chan os.Signal {
	signals := make(chan os.Signal, 8)
	for _, sig := range []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT} {
		// Under nohup a hang-up stays ignored.
		if sig != syscall.SIGHUP || !signal.Ignored(sig) {
			signal.Notify(signals, sig)
		}
	}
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
	srv, err := start(s)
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
