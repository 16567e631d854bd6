// Command sweep deletes what the acceptance tests have left in the account of FLUENCE_API_KEY.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/acctest"
)

func main() {
	if err := sweep(); err != nil {
		fmt.Fprintln(os.Stderr, "sweep:", err)
		os.Exit(1)
	}
}

func sweep() error {
	client, err := acctest.Connect()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), acctest.SweepTimeout)
	defer cancel()
	deleted, err := acctest.Sweep(ctx, client, acctest.Prefix)
	for _, object := range deleted {
		fmt.Println("Deleted", object)
	}
	if err == nil {
		fmt.Printf("Nothing named %s* is left.\n", acctest.Prefix)
	}
	return err
}
