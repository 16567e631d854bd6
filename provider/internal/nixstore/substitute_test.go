package nixstore

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

func TestASilentCacheIsGivenUpWhereOurTimeoutsAreIgnored(t *testing.T) {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	defer silent.Close()
	for name, nix := range testhost.Nixes() {
		t.Run(name, func(t *testing.T) {
			// Putting the default back stands in for a daemon that does not trust the user.
			script := fmt.Sprintf(`#!/bin/sh
				exec %s "$@" --option stalled-download-timeout 300 --option substituters http://%s`,
				nix.Program(t, "nix-store"), silent.Addr())
			program := testenv.WriteFile(t, filepath.Join(t.TempDir(), "nix-store"), script)
			testenv.Must(t, os.Chmod(program, 0o755))
			store := Store{Program: program, Env: append(testhost.NewStore(t, nix).Env(), "HOME="+t.TempDir())}

			ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
			defer cancel()
			err := store.substitute(ctx, Path(testhost.StorePath("absent", "")), 3*time.Second)
			if err == nil || !strings.Contains(err.Error(), "trusted-users") {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestOnlyANewReportIsProgress(t *testing.T) {
	var messages strings.Builder
	progress := 0
	log := &progressLog{messages: &messages, onProgress: func() { progress++ }, last: map[int64]string{}}
	for _, done := range []int{1, 1, 1, 2} {
		for id := range 2 {
			fmt.Fprintf(log, `@nix {"action":"result","id":%d,"fields":[%d,9]}`+"\n", id+1, done)
		}
	}
	fmt.Fprint(log, `@nix {"action":"msg","msg":"\u001b[31;1merror:`)
	fmt.Fprint(log, `\u001b[0m gone"}`+"\nplain\n")
	if progress != 6 || messages.String() != "error: gone\nplain\n" {
		t.Errorf("%d steps of progress, and the messages %q", progress, messages.String())
	}
}
