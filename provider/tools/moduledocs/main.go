// Command moduledocs prints the reference page of a Terraform module: the comment
// that opens its main.tf, then its inputs and outputs.
package main

import (
	"fmt"
	"os"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: moduledocs FOLDER")
		os.Exit(2)
	}
	m, err := readModule(os.Args[1])
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fmt.Print(m.page())
}
