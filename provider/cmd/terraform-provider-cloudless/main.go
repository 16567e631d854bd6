// Command terraform-provider-cloudless is the plugin that Terraform and OpenTofu start.
package main

import (
	"flag"
	"fmt"
	"os"

	"github.com/hashicorp/terraform-plugin-go/tfprotov6/tf6server"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/provider"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/version"
)

func main() {
	debug := flag.Bool("debug", false, "wait for a debugger and print TF_REATTACH_PROVIDERS")
	showVersion := flag.Bool("version", false, "print the version and exit")
	// Positional arguments are ignored: the withPlugins wrapper of nixpkgs passes an empty one.
	flag.Parse()

	if *showVersion {
		fmt.Println(version.String())
		return
	}
	var options []tf6server.ServeOpt
	if *debug {
		options = append(options, tf6server.WithManagedDebug())
	}
	if err := tf6server.Serve(provider.Address, provider.Server, options...); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
