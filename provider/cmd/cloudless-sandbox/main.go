// Command cloudless-sandbox is a local Fluence, for trying a configuration without an account or a bill.
// It serves package sandbox on loopback, and sets the variables that point the provider at it.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/version"
)

const usage = `A local Fluence: API v3 on loopback, and a guest with SSH and Nix for each VM.

Usage:
  cloudless-sandbox run [flags] -- COMMAND...   run COMMAND against a new sandbox, then clean up
  cloudless-sandbox serve [flags]               print what to export, and serve until interrupted
  cloudless-sandbox bill [--json]               show what the sandbox at $FLUENCE_ENDPOINT bills
  cloudless-sandbox console [--follow] VM       show what a VM of that sandbox has printed
  cloudless-sandbox version

Flags of run and serve:
  --listen ADDRESS:PORT   a loopback address (default 127.0.0.1:0, which takes a free port)
  --boot-time DURATION    how long a VM takes to launch (default 2s)
  --no-guests             run the API only
  --strict                take the least convenient reading of Fluence's specification
  --later-api             serve the API as Fluence's later documents describe it
  --vm                    run each VM in QEMU; CLOUDLESS_SANDBOX_ACCEL is auto (KVM where it works) or tcg

Flags of --vm:
  --image NAME=FILE       the file that stands for a catalog slug or an image URL; repeatable
  --egress                let guests reach the internet
  --port PORT             also listen on this TCP port of every public IP; repeatable
  --client-address IP     the address that security groups take this machine for (default 203.0.113.1)
`

// An exitError ends the program with a code of its own. Without a cause it does so silently.
type exitError struct {
	code  int
	cause error
}

func (e exitError) Error() string { return fmt.Sprint(e.cause) }

func usageError(format string, args ...any) error {
	return exitError{2, fmt.Errorf(format+"; see cloudless-sandbox --help", args...)}
}

func main() {
	err := dispatch(os.Args[1:])
	exit := exitError{1, err}
	switch {
	case err == nil:
		return
	case errors.Is(err, flag.ErrHelp):
		fmt.Print(usage)
		return
	case !errors.As(err, &exit) || exit.cause != nil:
		say("%v", exit.cause)
	}
	os.Exit(exit.code)
}

func dispatch(args []string) error {
	if len(args) == 0 {
		fmt.Fprint(os.Stderr, usage)
		return exitError{code: 2}
	}
	switch args[0] {
	case "run":
		return run(args[1:])
	case "serve":
		return serve(args[1:])
	case "bill":
		return bill(args[1:])
	case "console":
		return console(args[1:])
	case "version", "--version":
		fmt.Println("cloudless-sandbox", version.String())
		return nil
	case "help", "--help", "-help", "-h":
		return flag.ErrHelp
	}
	return usageError("unknown command %q", args[0])
}

// parseFlags returns the arguments after the flags.
func parseFlags(args []string, define func(*flag.FlagSet)) ([]string, error) {
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	define(flags)
	err := flags.Parse(args)
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		err = usageError("%v", err)
	}
	return flags.Args(), err
}

// say writes to standard error, which leaves standard output to the command and to `eval`.
func say(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "cloudless-sandbox: "+format+"\n", args...)
}
