// Command terraform-provider-cloudless is the plugin that Terraform and OpenTofu start.
package main

import (
	"flag"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/hashicorp/terraform-plugin-go/tfprotov6"
	"github.com/hashicorp/terraform-plugin-go/tfprotov6/tf6server"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/progress"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/provider"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/version"
)

func main() {
	debugging := flag.Bool("debug", false, "wait for a debugger and print TF_REATTACH_PROVIDERS")
	showVersion := flag.Bool("version", false, "print the version and exit")
	keeperOf := flag.Int(keeperFlag, 0, "internal: hold SSH logins for the CLI with this process `ID`")
	// Positional arguments are ignored: the withPlugins wrapper of nixpkgs passes an empty one.
	flag.Parse()

	if *showVersion {
		fmt.Println(version.String())
		return
	}
	limitGarbage()
	if *keeperOf > 0 {
		exitOnError(keepLogins(*keeperOf))
		return
	}
	silenceUnreadLogs()
	progress.StartInPlugin()
	var options []tf6server.ServeOpt
	if *debugging {
		options = append(options, tf6server.WithManagedDebug())
	} else {
		liveAsLongAsTheCLI()
		useKeeper()
	}
	plugin := provider.Server()
	exitOnError(tf6server.Serve(provider.Address, func() tfprotov6.ProviderServer { return plugin }, options...))
	plugin.EndRun()
}

func exitOnError(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// limitGarbage has Go collect sooner once the process is large. By default the heap grows to twice what is in use,
// which copies to many hosts at once make several hundred megabytes. The limit is soft: no allocation fails at it.
func limitGarbage() {
	const softLimit = 384 << 20
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(softLimit)
	}
}

// silenceUnreadLogs turns the SDK's logs off unless the user has asked for a log. The SDK otherwise sends lines
// about every attribute to the CLI, which parses and drops them; in a large plan that costs both much CPU time.
func silenceUnreadLogs() {
	if !slices.ContainsFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "TF_LOG") }) {
		// Setenv refuses only malformed names.
		_ = os.Setenv("TF_LOG_SDK", "off")
		_ = os.Setenv("TF_LOG_SDK_FRAMEWORK", "off")
	}
}
