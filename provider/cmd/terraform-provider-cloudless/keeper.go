package main

import (
	"context"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/remote"
)

const (
	keeperFlag       = "keep-logins-for"
	noKeeperVariable = "CLOUDLESS_NO_KEPT_LOGINS"
)

// useKeeper lets the providers that one run of the CLI starts share SSH logins, unless the user forbids that.
func useKeeper() {
	if os.Getenv(noKeeperVariable) == "" {
		cli := os.Getppid()
		remote.UseKeeper(cli, fmt.Sprintf("-%s=%d", keeperFlag, cli))
	}
}

// keepLogins is the keeper's process, which lives as long as the CLI with that process ID. It outlasts the signals
// that ask the CLI to stop, because the provider then still has to tell its hosts to roll back.
func keepLogins(cli int) error {
	discardSignals(syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		defer cancel()
		for syscall.Kill(cli, 0) == nil {
			time.Sleep(parentPollInterval)
		}
	}()
	return remote.ServeKeeper(ctx)
}
