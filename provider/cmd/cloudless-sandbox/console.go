package main

import (
	"bytes"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox"
)

// consolePath takes a VM's name or ID as the parameter "vm", and gives the bytes of its console.
const consolePath = "/sandbox/console"

const followInterval = 300 * time.Millisecond

// withConsole serves consolePath beside the API.
func withConsole(cloud *sandbox.Sandbox) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != consolePath {
			cloud.ServeHTTP(w, r)
			return
		}
		text, err := cloud.Console(r.URL.Query().Get("vm"))
		if err != nil {
			http.Error(w, err.Error(), http.StatusUnprocessableEntity)
			return
		}
		w.Header().Set("Content-Type", "application/octet-stream")
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(text))
	}
}

func console(args []string) error {
	// The flag may come before or after the name.
	var before, after bool
	rest, err := parseFlags(args, func(flags *flag.FlagSet) { flags.BoolVar(&before, "follow", false, "") })
	if err != nil {
		return err
	}
	if len(rest) == 0 {
		return usageError("console needs the name or ID of a VM")
	}
	extra, err := parseFlags(rest[1:], func(flags *flag.FlagSet) { flags.BoolVar(&after, "follow", false, "") })
	if err != nil {
		return err
	}
	if len(extra) > 0 {
		return usageError("console takes one VM, but got %q too", extra[0])
	}
	vm, follow := rest[0], before || after

	for offset := int64(0); ; time.Sleep(followInterval) {
		printed, err := printConsole(vm, offset)
		if err != nil || !follow {
			return err
		}
		offset += printed
	}
}

// printConsole prints a console from an offset on, and returns how many bytes that was.
func printConsole(vm string, offset int64) (int64, error) {
	header := http.Header{"Range": {fmt.Sprintf("bytes=%d-", offset)}}
	reply, err := askSandbox(consolePath, url.Values{"vm": {vm}}, header)
	if err != nil {
		return 0, err
	}
	defer reply.Body.Close()
	switch reply.StatusCode {
	case http.StatusOK, http.StatusPartialContent:
		return io.Copy(os.Stdout, reply.Body)
	case http.StatusRequestedRangeNotSatisfiable:
		return 0, nil
	case http.StatusUnprocessableEntity:
		reason, _ := io.ReadAll(reply.Body) // what could be read is the reason
		return 0, fmt.Errorf("%s", bytes.TrimSpace(reason))
	}
	return 0, errNotASandbox(reply)
}
