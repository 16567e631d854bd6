// Command cloudless looks after the hosts and the bill of the Terraform configuration in the current folder.
package main

import (
	"os"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/operator"
)

func main() { os.Exit(operator.Main(os.Args[1:])) }
