// Package acctest gives a test its Fluence: a sandbox, or the live API under TF_ACC=1 and FLUENCE_API_KEY.
// Tests that use it are named TestAcc*, and name all that they create with Target.Name.
package acctest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/terraform-plugin-testing/terraform"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/sandboxtest"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

// Prefix starts the name of everything that these tests create, and that the sweeper removes.
const Prefix = "tf-acc-"

// SweepTimeout bounds a sweep.
const SweepTimeout = 20 * time.Minute

// A Target is the account that one test runs against.
type Target struct {
	// Sandbox is nil on the live API.
	Sandbox *sandboxtest.Cloud

	prefix string
	// client is for the live API.
	client *fluence.Client
}

// Start chooses the target. The options apply to a sandbox only.
func Start(t testing.TB, options sandboxtest.Options) *Target {
	t.Helper()
	target := &Target{prefix: Prefix + strings.ToLower(rand.Text()[:4]) + "-"}
	if !testenv.Live() {
		target.Sandbox = sandboxtest.Start(t, options)
		return target
	}
	var err error
	target.client, err = Connect()
	testenv.Must(t, err)
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), SweepTimeout)
		defer cancel()
		if _, err := Sweep(ctx, target.client, target.prefix); err != nil {
			t.Errorf("run `make sweep`, since something may still be billed: %v", err)
		}
	})
	return target
}

// Name returns a name that no other test uses. The suffix may have 13 characters.
func (a *Target) Name(suffix string) string { return a.prefix + suffix }

// ProviderConfig returns the provider block.
func (a *Target) ProviderConfig() string {
	if a.Sandbox == nil {
		return "provider \"cloudless\" {}\n"
	}
	return a.Sandbox.ProviderConfig()
}

// Catalog returns HCL that defines local.cluster_id, local.configuration_id and local.image_id.
// On the live API they are the cheapest offer, within FLUENCE_ACC_REGION if that is set, and Ubuntu 24.04.
func (a *Target) Catalog() string {
	if a.Sandbox == nil {
		return liveCatalog(os.Getenv("FLUENCE_ACC_REGION"))
	}
	catalog := sandbox.DefaultCatalog()
	return fmt.Sprintf("locals {\n  cluster_id = %q\n  configuration_id = %q\n  image_id = %q\n}\n",
		catalog.Clusters[0].ID(), catalog.Sizes[0].ID(), catalog.Images[0].ID())
}

func liveCatalog(region string) string {
	filter := "null"
	if region != "" {
		filter = fmt.Sprintf("%q", region)
	}
	return fmt.Sprintf(`
data "cloudless_vm_offers" "acceptance" {
  region = %s
}
data "cloudless_default_image" "acceptance" {
  slug = "ubuntu-24-04-x64"
}
locals {
  cluster_id       = data.cloudless_vm_offers.acceptance.offers[0].cluster_id
  configuration_id = data.cloudless_vm_offers.acceptance.offers[0].configuration_id
  image_id         = data.cloudless_default_image.acceptance.id
}
`, filter)
}

// CheckDestroy fails when anything that the test made is left.
func (a *Target) CheckDestroy(destroyed *terraform.State) error {
	if a.Sandbox != nil {
		return noneLeft(a.Sandbox.Objects())
	}
	ctx, cancel := context.WithTimeout(context.Background(), SweepTimeout)
	defer cancel()
	stages, err := leftovers(ctx, a.client, a.prefix, partsOfVMs(destroyed))
	return errors.Join(err, noneLeft(slices.Concat(stages...)))
}

// partsOfVMs returns the IDs of the boot disks and addresses in a state, whose names may lack the prefix.
func partsOfVMs(state *terraform.State) (ids []string) {
	for _, r := range state.RootModule().Resources {
		if r.Type == "cloudless_vm" {
			ids = append(ids, r.Primary.Attributes["boot_disk_id"], r.Primary.Attributes["public_ip_id"])
		}
	}
	return ids
}

func noneLeft[T any](left []T) error {
	if len(left) > 0 {
		return fmt.Errorf("destroy left %v", left)
	}
	return nil
}
